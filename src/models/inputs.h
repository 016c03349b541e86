#pragma once

#include <vector>

#include "lake/table.h"
#include "project/project.h"

// The lake tables that a model reads, and the order that this gives models.
namespace tidegate {

// What is remembered of an input, to tell later whether its rows have changed.
struct InputVersion {
  int64_t snapshot = 0;    // 0 for none.
  std::string columns;     // A digest.
  std::string definition;  // That of a model.

  bool operator==(const InputVersion&) const = default;
};

// At one snapshot, for the whole of a run.
struct Input {
  std::string title;               // "pipeline.table", or a model's name.
  const Pipeline* home = nullptr;  // The project's,
  std::string name;                // and the table's name there.
  Table table;
  InputVersion version;
  std::vector<Names> names;  // By which the SQL calls it.
  bool is_followed = false;  // It is `partitions.table`.
  bool is_watched = false;   // A change to it refreshes every partition.

  // Whether only compactions lie between that version and this one.
  bool has_rows_of(const InputVersion& earlier) const;
};

// Not the model's own table. A name that is no table of the lake is left to DuckDB.
Result<std::vector<Input>> open_inputs(const Project& project, const Model& model);

// The titles of those that it needs, whether they have been loaded or not.
Result<Names> input_titles(const Project& project, const Model& model);

// Whether a partition's SQL gives only what is new since an earlier run, and so cannot take the place of its old rows.
bool gives_only_news(const Model& model);

// The model's own, joined with those of the models that it reads if it gives only news. Any other is made right by
// running its partitions again.
std::string definition_with(const Model& model, const std::vector<Input>& inputs);

bool reads_itself(const Model& model, const Template& script);

// The models that `model` reads.
std::vector<const ModelEntry*> upstream_of(const Project& project, const Model& model);

// `models`, each after those among them that it reads. Fails for a cycle through any of them, and shows it.
Result<std::vector<const ModelEntry*>> in_running_order(const Project& project,
                                                        const std::vector<const ModelEntry*>& models);

}  // namespace tidegate
