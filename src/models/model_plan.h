#pragma once

#include "models/ledger.h"
#include "models/model_sql.h"

namespace tidegate {

// What a run of a model has to do. Making one writes nothing.
struct ModelPlan {
  bool rebuilds = false;  // Its rows take the place of all that are stored.
  bool keeps_definition = false;
  bool is_unchanged = false;  // Nothing is due, and `partitions` has not been read.
  ModelPosition position;     // Where it then stands, but for what the running adds.
  Partitions partitions;      // In the order in which they run.
  std::string listing;
  Names warnings;

  bool is_incremental() const { return !rebuilds && !position.is_first_build; }
  Template::Scope scope() const { return {.state = position.state, .incremental = is_incremental()}; }
};

struct ModelPlanner {
  const Model& model;
  const std::vector<Input>& inputs;
  ModelSql& sql;
  const Ledgers& ledgers;
  Names own;                            // URIs of the folders that the model writes to.
  std::optional<ModelPosition> stored;  // Even if it is not to be gone on from.
  bool afresh = false;
  bool accepts_change = false;    // A person has asked for it, so `change_mode: manual` does not hold it up.
  bool needs_partitions = false;  // Even if none is due.
  bool has_rows = true;

  Result<ModelPlan> plan() const;
};

}  // namespace tidegate
