#pragma once

#include <string>
#include <vector>

#include "project/pipeline.h"
#include "project/template.h"

namespace tidegate {

inline constexpr const char* partition_column = "_tg_partition";
inline constexpr const char* overwrite_column = "_tg_partition_by";

struct PartitionRules {
  enum class Source { none, glob, sql, table };
  enum class Grouping { file, directory, hive };

  Source source = Source::none;
  std::string origin;
  bool drops_vanished = false;
  int concurrency = 0;  // 0 for the run's threads.

  Template text;  // The glob, or the SQL.
  std::string watermark;

  Grouping grouping = Grouping::file;
  bool lists_files = false;
  std::string start;  // Bounds for `path`, unless empty.
  std::string end;

  Names table;                                          // By its parts, in lower case.
  std::vector<std::pair<std::string, std::string>> by;  // Fields and their SQL.
};

struct Model {
  enum class Strategy { by_partition, append, merge, overwrite };
  enum class OnChange { reset, manual, patch };
  enum class OnOtherColumns { fail, ignore, add };

  struct Retry {
    int64_t attempts = 3;
    Micros delay = 5 * one_second;
    bool doubles = true;
    Names patterns{"OvercommitTracker", "Bad Gateway", "Timeout"};
  };

  struct Test {
    std::string name;
    Template sql;
    bool is_assertion = false;  // Of each row. Otherwise a query that must find none.
  };

  Pipeline home;  // Its place in the lake, as that of a pipeline with one table. Both have its name.
  std::string folder;
  std::string timezone;

  Template sql;
  Template pre_exec;  // These three may be empty.
  Template post_exec;
  Template state;
  std::vector<Names> refs;

  bool incremental = false;
  PartitionRules partitions;
  Strategy strategy = Strategy::by_partition;
  Names key;                 // The columns by which `merge` and `overwrite` replace rows.
  std::string overwrite_by;  // Unless empty, the SQL for overwrite_column, which is then the key.
  OnOtherColumns on_other_columns = OnOtherColumns::fail;
  OnChange on_change = OnChange::reset;
  bool ignores_all_inputs = false;
  std::vector<Names> ignored_inputs;

  Retry retry;
  Micros timeout = 3 * one_hour;
  std::string memory_limit;
  std::vector<Test> tests;

  std::string definition;  // A digest of all that decides its rows,
  std::string shape;       // and one of what decides which partition a row is in.
  Names secrets;

  const std::string& name() const { return home.name; }
  bool is_partitioned() const { return partitions.source != PartitionRules::Source::none; }
};

// One model's files, either of which may be missing.
struct ModelFiles {
  std::string yaml;  // Paths beneath the project's folder.
  std::string sql;
};

struct ModelEntry {
  Pipeline home;  // Known even if the model is wrong, so that its table can still be read.
  ModelFiles files;
  Result<Model> model;

  const std::string& name() const { return home.name; }
};

// Those beneath models/, at any depth. Rill's other kinds of resource are passed over.
Result<std::vector<ModelEntry>> read_models(const FileContext& project);

// Nothing if the files are of another kind of resource.
std::optional<ModelEntry> read_model(const FileContext& project, const ModelFiles& files);

}  // namespace tidegate
