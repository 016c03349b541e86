#include "iceberg/manifest.h"

#include <fmt/format.h>

#include "iceberg/avro.h"
#include "iceberg/metadata.h"
#include "iceberg/partition_avro.h"
#include "iceberg/schema.h"

namespace tidegate::iceberg {
namespace {

// The Avro schemas below, with their field ids, are fixed by the Iceberg specification.

Json required(const char* name, int id, const Json& type) { return {{"name", name}, {"type", type}, {"field-id", id}}; }

Json optional(const char* name, int id, const Json& type) {
  return {{"name", name}, {"type", Json::array({"null", type})}, {"default", nullptr}, {"field-id", id}};
}

Json record(const std::string& name, const std::vector<Json>& fields) {
  return {{"type", "record"}, {"name", name}, {"fields", fields}};
}

Json list(int element_id, const Json& type) { return {{"type", "array"}, {"items", type}, {"element-id", element_id}}; }

Json by_column(int key_id, const char* type) {
  const Json pair = record(fmt::format("k{}_v{}", key_id, key_id + 1),
                           {required("key", key_id, "int"), required("value", key_id + 1, type)});
  return {{"type", "array"}, {"logicalType", "map"}, {"items", pair}};
}

Json entry_schema(const PartitionSpec& spec) {
  std::vector<Json> partition;
  partition.reserve(spec.fields.size());
  for (const PartitionField& field : spec.fields) {
    partition.push_back(optional(avro_name(field).c_str(), field.id, avro_type(field)));
  }
  const Json file = record("r2", {
                                     required("content", 134, "int"),
                                     required("file_path", 100, "string"),
                                     required("file_format", 101, "string"),
                                     required("partition", 102, record("r102", partition)),
                                     required("record_count", 103, "long"),
                                     required("file_size_in_bytes", 104, "long"),
                                     optional("column_sizes", 108, by_column(117, "long")),
                                     optional("value_counts", 109, by_column(119, "long")),
                                     optional("null_value_counts", 110, by_column(121, "long")),
                                     optional("nan_value_counts", 137, by_column(138, "long")),
                                     optional("lower_bounds", 125, by_column(126, "bytes")),
                                     optional("upper_bounds", 128, by_column(129, "bytes")),
                                     optional("key_metadata", 131, "bytes"),
                                     optional("split_offsets", 132, list(133, "long")),
                                     optional("equality_ids", 135, list(136, "int")),
                                     optional("sort_order_id", 140, "int"),
                                     optional("referenced_data_file", 143, "string"),
                                 });
  return record("manifest_entry", {required("status", 0, "int"), optional("snapshot_id", 1, "long"),
                                   optional("sequence_number", 3, "long"), optional("file_sequence_number", 4, "long"),
                                   required("data_file", 2, file)});
}

Json manifest_file_schema() {
  const Json summary =
      record("r508", {required("contains_null", 509, "boolean"), optional("contains_nan", 518, "boolean"),
                      optional("lower_bound", 510, "bytes"), optional("upper_bound", 511, "bytes")});
  return record("manifest_file", {
                                     required("manifest_path", 500, "string"),
                                     required("manifest_length", 501, "long"),
                                     required("partition_spec_id", 502, "int"),
                                     required("content", 517, "int"),
                                     required("sequence_number", 515, "long"),
                                     required("min_sequence_number", 516, "long"),
                                     required("added_snapshot_id", 503, "long"),
                                     required("added_files_count", 504, "int"),
                                     required("existing_files_count", 505, "int"),
                                     required("deleted_files_count", 506, "int"),
                                     required("added_rows_count", 512, "long"),
                                     required("existing_rows_count", 513, "long"),
                                     required("deleted_rows_count", 514, "long"),
                                     optional("partitions", 507, list(508, summary)),
                                 });
}

// Calls `visit(name in the manifest, member of ColumnStats)` for each statistic.
template <typename Visit>
void for_each_statistic(const Visit& visit) {
  visit("column_sizes", &ColumnStats::bytes);
  visit("value_counts", &ColumnStats::values);
  visit("null_value_counts", &ColumnStats::nulls);
  visit("nan_value_counts", &ColumnStats::nans);
  visit("lower_bounds", &ColumnStats::lower);
  visit("upper_bounds", &ColumnStats::upper);
}

Json file_to_json(const DataFile& file, const PartitionSpec& spec) {
  Json json = {{"content", static_cast<int>(file.content)},
               {"file_path", file.uri},
               {"file_format", file.format},
               {"partition", partition_to_avro(spec, file.partition)},
               {"record_count", file.rows},
               {"file_size_in_bytes", file.bytes},
               {"split_offsets", file.split_offsets.empty() ? Json() : Json(file.split_offsets)},
               {"sort_order_id", value_or_null(file.sort_order_id)},
               {"key_metadata", value_or_null(file.key_metadata)},
               {"referenced_data_file", value_or_null(file.sole_target())}};
  for_each_statistic([&](const char* name, auto member) {
    Json& pairs = json[name] = Json::array();
    for (const auto& [id, stats] : file.columns) {
      if (stats.*member) pairs.push_back({{"key", id}, {"value", *(stats.*member)}});
    }
  });
  return json;
}

DataFile file_from_json(const Json& json, const PartitionSpec& spec) {
  using Offsets = std::vector<int64_t>;
  DataFile file{.content = static_cast<Content>(json.value("content", 0)),
                .uri = json.at("file_path").get<std::string>(),
                .format = json.at("file_format").get<std::string>(),
                .spec_id = spec.id,
                .partition = partition_from_avro(spec, json.at("partition")),
                .rows = json.at("record_count").get<int64_t>(),
                .bytes = json.at("file_size_in_bytes").get<int64_t>(),
                .split_offsets = optional_member<Offsets>(json, "split_offsets").value_or(Offsets{}),
                .sort_order_id = optional_member<int>(json, "sort_order_id"),
                .key_metadata = optional_member<std::string>(json, "key_metadata")};
  for_each_statistic([&](const char* name, auto member) {
    if (!json.contains(name)) return;
    for (const Json& pair : json.at(name)) {
      pair.at("value").get_to((file.columns[pair.at("key").get<int>()].*member).emplace());
    }
  });
  return file;
}

// Java wrote "added_data_files_count" until 1.4.
ManifestFile::Count count_from_json(const Json& json, const std::string& status) {
  const std::string files = status + (json.contains(status + "_files_count") ? "_files_count" : "_data_files_count");
  return {.files = json.at(files).get<int64_t>(), .rows = json.at(status + "_rows_count").get<int64_t>()};
}

Json ranges_to_json(const std::optional<std::vector<PartitionRange>>& ranges) {
  if (!ranges) return nullptr;
  Json list = Json::array();
  for (const PartitionRange& range : *ranges) {
    list.push_back({{"contains_null", range.has_null},
                    {"contains_nan", false},
                    {"lower_bound", value_or_null(range.lower)},
                    {"upper_bound", value_or_null(range.upper)}});
  }
  return list;
}

std::optional<std::vector<PartitionRange>> ranges_from_json(const Json& list) {
  if (list.is_null()) return std::nullopt;
  std::vector<PartitionRange> ranges;
  for (const Json& range : list) {
    ranges.push_back({range.at("contains_null").get<bool>(), optional_member<std::string>(range, "lower_bound"),
                      optional_member<std::string>(range, "upper_bound")});
  }
  return ranges;
}

}  // namespace

Result<ManifestFile> describe_manifest(const TableMetadata& table, const Snapshot& snapshot,
                                       std::span<const ManifestEntry> entries) {
  using Status = ManifestEntry::Status;
  const PartitionSpec& spec = *TG_TRY(table.usable_spec(entries[0].file.spec_id));
  ManifestFile manifest{.holds_deletes = entries[0].file.content != Content::data,
                        .spec_id = spec.id,
                        .partitions = partition_ranges(spec, entries),
                        .sequence_number = snapshot.sequence_number,
                        .min_sequence_number = snapshot.sequence_number,
                        .snapshot_id = snapshot.id};
  for (const ManifestEntry& entry : entries) {
    ManifestFile::Count& count = entry.status == Status::added      ? manifest.added
                                 : entry.status == Status::existing ? manifest.existing
                                                                    : manifest.deleted;
    ++count.files;
    count.rows += entry.file.rows;
    if (entry.status == Status::existing) {
      manifest.min_sequence_number = std::min(manifest.min_sequence_number, entry.sequence_number);
    }
  }
  return manifest;
}

std::optional<std::string> DataFile::sole_target() const {
  const auto path = columns.find(delete_path_field_id);
  if (content != Content::position_deletes || path == columns.end()) return std::nullopt;
  return path->second.lower == path->second.upper ? path->second.lower : std::nullopt;
}

Result<std::string> write_manifest(const TableMetadata& table, const ManifestFile& manifest,
                                   std::span<const ManifestEntry> entries, avro::Header header) {
  const PartitionSpec& spec = *TG_TRY(table.usable_spec(manifest.spec_id));
  std::vector<Json> records;
  for (const ManifestEntry& entry : entries) {
    records.push_back({{"status", static_cast<int>(entry.status)},
                       {"snapshot_id", entry.snapshot_id},
                       {"sequence_number", entry.sequence_number},
                       {"file_sequence_number", entry.file_sequence_number},
                       {"data_file", file_to_json(entry.file, spec)}});
  }
  header.insert({{"schema", compact_json(schema_to_json(*table.schema(), table.schema_id()))},
                 {"schema-id", std::to_string(table.schema_id())},
                 {"partition-spec", compact_json(table.spec_fields(spec.id))},
                 {"partition-spec-id", std::to_string(spec.id)},
                 {"format-version", "2"},
                 {"content", manifest.holds_deletes ? "deletes" : "data"}});
  return avro::write_file(entry_schema(spec), header, records);
}

Result<std::vector<ManifestEntry>> read_manifest(const TableMetadata& table, const ManifestFile& manifest,
                                                 std::string_view bytes) {
  const PartitionSpec& spec = *TG_TRY(table.usable_spec(manifest.spec_id));
  if (std::ssize(bytes) != manifest.bytes) {
    return fail(fmt::format("it has {} bytes, not the {} that were written", bytes.size(), manifest.bytes));
  }
  return catching([&]() -> Result<std::vector<ManifestEntry>> {
    std::vector<ManifestEntry> entries;
    int64_t rows = 0;
    for (const Json& json : TG_TRY(avro::read_file(bytes))) {
      entries.push_back({
          .status = static_cast<ManifestEntry::Status>(json.at("status").get<int>()),
          .snapshot_id = optional_member<int64_t>(json, "snapshot_id").value_or(manifest.snapshot_id),
          .sequence_number = optional_member<int64_t>(json, "sequence_number").value_or(manifest.sequence_number),
          .file_sequence_number =
              optional_member<int64_t>(json, "file_sequence_number").value_or(manifest.sequence_number),
          .file = file_from_json(json.at("data_file"), spec),
      });
      if (entries.back().status != ManifestEntry::Status::deleted) rows += entries.back().file.rows;
    }
    if (rows != manifest.added.rows + manifest.existing.rows) return fail("its row counts differ from its list's");
    return entries;
  });
}

Result<std::string> write_manifest_list(const Snapshot& snapshot, std::span<const ManifestFile> manifests) {
  std::vector<Json> records;
  for (const ManifestFile& manifest : manifests) {
    records.push_back({{"manifest_path", manifest.uri},
                       {"manifest_length", manifest.bytes},
                       {"partition_spec_id", manifest.spec_id},
                       {"content", manifest.holds_deletes ? 1 : 0},
                       {"sequence_number", manifest.sequence_number},
                       {"min_sequence_number", manifest.min_sequence_number},
                       {"added_snapshot_id", manifest.snapshot_id},
                       {"added_files_count", manifest.added.files},
                       {"existing_files_count", manifest.existing.files},
                       {"deleted_files_count", manifest.deleted.files},
                       {"added_rows_count", manifest.added.rows},
                       {"existing_rows_count", manifest.existing.rows},
                       {"deleted_rows_count", manifest.deleted.rows},
                       {"partitions", ranges_to_json(manifest.partitions)}});
  }
  const avro::Header header{{"snapshot-id", std::to_string(snapshot.id)},
                            {"parent-snapshot-id", snapshot.parent_id ? std::to_string(*snapshot.parent_id) : "null"},
                            {"sequence-number", std::to_string(snapshot.sequence_number)},
                            {"format-version", "2"}};
  return avro::write_file(manifest_file_schema(), header, records);
}

Result<std::vector<ManifestFile>> read_manifest_list(std::string_view bytes) {
  return catching([&]() -> Result<std::vector<ManifestFile>> {
    std::vector<ManifestFile> manifests;
    for (const Json& json : TG_TRY(avro::read_file(bytes))) {
      manifests.push_back({.uri = json.at("manifest_path").get<std::string>(),
                           .bytes = json.at("manifest_length").get<int64_t>(),
                           .holds_deletes = json.at("content") != 0,
                           .spec_id = json.at("partition_spec_id").get<int>(),
                           .partitions = ranges_from_json(json.value("partitions", Json())),
                           .sequence_number = json.at("sequence_number").get<int64_t>(),
                           .min_sequence_number = json.at("min_sequence_number").get<int64_t>(),
                           .snapshot_id = json.at("added_snapshot_id").get<int64_t>(),
                           .added = count_from_json(json, "added"),
                           .existing = count_from_json(json, "existing"),
                           .deleted = count_from_json(json, "deleted")});
    }
    return manifests;
  });
}

}  // namespace tidegate::iceberg
