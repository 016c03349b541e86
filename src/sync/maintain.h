#pragma once

#include "lake/upkeep.h"
#include "project/pipeline.h"

namespace tidegate {

struct Maintenance {
  struct OfTable {
    std::string name;
    UpkeepDone done;
    std::optional<Error> error;
  };

  std::string pipeline;
  bool is_model = false;
  std::vector<OfTable> tables;
  int64_t records_removed = 0;

  Json to_json() const;
};

// Does all upkeep now, for `tables` or, if that names none, for every table. Reads no source. A table that fails
// does not stop the others. `sweep_more` removes what else a table no longer needs.
using SweepMore = std::function<Result<void>(Store&, const Table&)>;
Result<Maintenance> maintain_pipeline(const Pipeline& pipeline, const Names& tables, int threads,
                                      const SweepMore& sweep_more);

}  // namespace tidegate
