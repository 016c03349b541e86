#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lake/table.h"
#include "project/lake_settings.h"
#include "sources/source.h"

namespace tidegate {

struct Timing;

struct PipelineTable {
  std::string name;  // In the lake.
  TableSpec source;
  WriteMode mode = WriteMode::merge;
  std::vector<iceberg::PartitionRule> partition_by;
  Keeping keeping;
  bool detects_deletes = false;
};

struct Pipeline {
  std::string name;
  std::string file;  // Empty for that of `sync`.
  Reader reader = Reader::database;
  // A failure here, such as an unset password, matters only to commands that read the source.
  Result<SourceSpec> source;
  std::vector<PipelineTable> tables;  // None means every table of the source.
  LakeSettings lake;
  std::string prefix;
  bool plain = false;  // `format: parquet`.
  std::optional<Method> default_method;
  Names warnings;                        // About its file, for each run to show.
  std::shared_ptr<const Timing> timing;  // Never null.

  // With the pipeline's settings, and none of its own.
  PipelineTable table_named(const TableName& table) const;

  WriteMode default_mode(const TableSpec& spec) const;

  // Within the bucket.
  std::string table_path(const std::string& table) const;
};

// What each of a project's files starts from.
struct FileContext {
  const std::string& folder;
  const LakeSettings& lake;
  const Timing& timing;
  const Variables& variables;  // Unless they are in a session, a file is read for the latest of its own.

  Variables variables_for(const Timing& own) const;
};

// `text` is that of the file at `path`, which messages call `shown`.
Result<Pipeline> parse_pipeline(const std::string& path, const std::string& shown, const std::string& text,
                                const FileContext& project);

// Folders within a bucket.
Result<std::string> parse_prefix(const Setting& setting);

// Fails if two tables would share a folder, or a name in SQL, where case does not count.
Result<void> check_distinct(const std::vector<PipelineTable>& tables);

}  // namespace tidegate
