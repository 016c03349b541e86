#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "iceberg/partition.h"

// Manifests and manifest lists, to and from their bytes.
namespace tidegate::iceberg {

class TableMetadata;
struct Snapshot;

// The ids that the specification reserves for the columns of a position delete file.
inline constexpr int delete_path_field_id = 2147483546;
inline constexpr int delete_position_field_id = 2147483545;

enum class Content { data = 0, position_deletes = 1, equality_deletes = 2 };

struct ColumnStats {
  std::optional<int64_t> bytes, values, nulls, nans;
  std::optional<std::string> lower, upper;  // In Iceberg's single-value encoding.
};

// A data file or a delete file.
struct DataFile {
  Content content = Content::data;
  std::string uri;
  std::string format = "PARQUET";
  int spec_id = 0;
  Partition partition;
  int64_t rows = 0;
  int64_t bytes = 0;
  std::map<int, ColumnStats> columns;  // By field id.
  std::vector<int64_t> split_offsets;
  // Only other engines' files have these, which are kept when a manifest is written anew.
  std::optional<int> sort_order_id;
  std::optional<std::string> key_metadata;

  // For position deletes that all lie in one data file: that file's URI.
  std::optional<std::string> sole_target() const;
};

struct ManifestEntry {
  enum class Status { existing = 0, added = 1, deleted = 2 };

  Status status = Status::added;
  int64_t snapshot_id = 0;
  int64_t sequence_number = 0;
  int64_t file_sequence_number = 0;
  DataFile file;
};

// The values that a manifest's files have for one partition field.
struct PartitionRange {
  bool has_null = false;
  std::optional<std::string> lower, upper;
};

// A manifest, as its list describes it.
struct ManifestFile {
  struct Count {
    int64_t files = 0;
    int64_t rows = 0;
  };

  std::string uri;
  int64_t bytes = 0;
  bool holds_deletes = false;
  int spec_id = 0;
  std::optional<std::vector<PartitionRange>> partitions;  // One for each field of the spec.
  int64_t sequence_number = 0;
  int64_t min_sequence_number = 0;
  int64_t snapshot_id = 0;
  Count added, existing, deleted;
};

// For `entries`, which are not none, and are all of one spec and all data or all deletes. It has no URI or size yet.
Result<ManifestFile> describe_manifest(const TableMetadata& table, const Snapshot& snapshot,
                                       std::span<const ManifestEntry> entries);

Result<std::string> write_manifest(const TableMetadata& table, const ManifestFile& manifest,
                                   std::span<const ManifestEntry> entries,
                                   std::map<std::string, std::string> header = {});

// Fills in what entries inherit from `manifest`, and fails unless the bytes are what it describes.
Result<std::vector<ManifestEntry>> read_manifest(const TableMetadata& table, const ManifestFile& manifest,
                                                 std::string_view bytes);

Result<std::string> write_manifest_list(const Snapshot& snapshot, std::span<const ManifestFile> manifests);
Result<std::vector<ManifestFile>> read_manifest_list(std::string_view bytes);

}  // namespace tidegate::iceberg
