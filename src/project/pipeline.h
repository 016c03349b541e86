#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lake/table.h"
#include "project/lake_settings.h"
#include "sources/source.h"

namespace tidegate {

struct PipelineTable {
  std::string name;  // In the lake.
  TableSpec source;
  WriteMode mode = WriteMode::merge;
  std::vector<iceberg::PartitionRule> partition_by;
  Keeping keeping;
};

struct Pipeline {
  std::string name;
  // A failure here, such as an unset password, matters only to commands that read the source.
  Result<SourceSpec> source;
  std::vector<PipelineTable> tables;  // None means every table of the source.
  LakeSettings lake;
  std::string prefix;
  bool plain = false;  // `format: parquet`.
  Method default_method = Method::full;

  // With the pipeline's settings, and none of its own.
  PipelineTable table_named(const TableName& table) const;

  // Within the bucket.
  std::string table_path(const std::string& table) const;
};

// `folder` and `lake` are the project's.
Result<Pipeline> parse_pipeline(const std::string& name, const Setting& file, const std::string& folder,
                                const LakeSettings& lake);

// Fails if two tables would share a folder, or a name in SQL, where case does not count.
Result<void> check_distinct(const std::vector<PipelineTable>& tables);

}  // namespace tidegate
