#include "iceberg/metadata.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/random.h"
#include "iceberg/schema.h"

namespace tidegate::iceberg {
namespace {

constexpr int format_version = 2;
constexpr int before_first_partition_id = 999;

Micros time_of(const Json& entry) {
  return std::clamp<int64_t>(entry.at("timestamp-ms").get<int64_t>(), 0, latest_time / 1000) * 1000;
}

Snapshot snapshot_from_json(const Json& json) {
  return {.id = json.at("snapshot-id").get<int64_t>(),
          .parent_id = optional_member<int64_t>(json, "parent-snapshot-id"),
          .sequence_number = json.value("sequence-number", int64_t{0}),
          .made_at = time_of(json),
          .schema_id = optional_member<int>(json, "schema-id"),
          .manifest_list = json.at("manifest-list").get<std::string>(),
          .summary = json.at("summary").get<Properties>()};
}

const Json& list_in(const Json& document, const char* key) {
  static const Json none = Json::array();
  const auto found = document.find(key);
  return found == document.end() ? none : *found;
}

Result<Schema> schema_in(const Json& document, int id) {
  for (const Json& schema : document.at("schemas")) {
    if (schema.at("schema-id") == id) return schema_from_json(schema);
  }
  return fail(fmt::format("its schema {} is missing", id));
}

// In the newest schema that has the column. Null if none does.
Type column_type(const Json& document, int id) {
  for (const Json& schema : std::views::reverse(document.at("schemas"))) {
    for (const Json& field : schema.at("fields")) {
      if (field.at("id") != id || !field.at("type").is_string()) continue;
      return parse_type(field.at("type").get<std::string>()).value_or(nullptr);
    }
  }
  return nullptr;
}

// The id of the entry of `list` with these fields, which is added if there is none.
int find_or_add(Json& list, const char* id_key, Json entry) {
  int id = 0;
  for (const Json& other : list) {
    // Other engines write the keys of an object in another order.
    if (nlohmann::json(other.at("fields")) == nlohmann::json(entry.at("fields"))) return other.at(id_key).get<int>();
    id = std::max(id, other.at(id_key).get<int>() + 1);
  }
  entry[id_key] = id;
  list.push_back(std::move(entry));
  return id;
}

}  // namespace

TableMetadata TableMetadata::create(const std::string& location) {
  TableMetadata metadata;
  metadata.location_ = location;
  metadata.specs_[0] = {};
  metadata.document_ = {
      {"format-version", format_version}, {"table-uuid", random_uuid()},
      {"partition-specs", Json::array()}, {"last-partition-id", before_first_partition_id},
      {"default-sort-order-id", 0},       {"sort-orders", Json::array({{{"order-id", 0}, {"fields", Json::array()}}})},
      {"schemas", Json::array()}};
  return metadata;
}

Result<TableMetadata> TableMetadata::from_json(Json json) {
  return catching([&]() -> Result<TableMetadata> {
    TableMetadata metadata;
    metadata.document_ = std::move(json);
    const Json& document = metadata.document_;
    if (const int version = document.at("format-version").get<int>(); version != format_version) {
      return fail(fmt::format("it is an Iceberg version {} table, and tidegate keeps version 2", version),
                  "give the table another place in the lake, with `rename` or `target.prefix`");
    }
    metadata.location_ = document.at("location").get<std::string>();
    metadata.schema_id_ = document.at("current-schema-id").get<int>();
    metadata.schema_ = TG_TRY(schema_in(document, metadata.schema_id_));
    metadata.last_column_id_ = document.at("last-column-id").get<int>();
    metadata.spec_id_ = document.at("default-spec-id").get<int>();
    metadata.read_specs();
    if (!metadata.specs_.contains(metadata.spec_id_)) return fail("its partition spec is missing");
    metadata.last_sequence_number_ = document.value("last-sequence-number", int64_t{0});
    metadata.last_updated_ms_ = document.at("last-updated-ms").get<int64_t>();
    metadata.properties_ = optional_member<Properties>(document, "properties").value_or(Properties{});

    for (const Json& entry : list_in(document, "snapshots")) {
      Snapshot snapshot = snapshot_from_json(entry);
      metadata.snapshots_.emplace(snapshot.id, std::move(snapshot));
    }
    metadata.current_snapshot_id_ = optional_member<int64_t>(document, "current-snapshot-id");
    if (metadata.current_snapshot_id_ == -1) metadata.current_snapshot_id_.reset();  // Java's way to say none.
    if (metadata.current_snapshot_id_ && !metadata.current_snapshot()) return fail("its current snapshot is missing");
    // Damage to these shows now, and not as an exception later.
    std::ignore = metadata.history();
    std::ignore = metadata.named_snapshots();
    return metadata;
  });
}

void TableMetadata::read_specs() {
  specs_.clear();
  for (const Json& entry : document_.at("partition-specs")) {
    PartitionSpec spec{.id = entry.at("spec-id").get<int>()};
    for (const Json& field : entry.at("fields")) {
      const auto transform = Transform::parse(field.at("transform").get<std::string>());
      const Type source = column_type(document_, field.at("source-id").get<int>());
      spec.fields.push_back({.source_id = field.at("source-id").get<int>(),
                             .id = field.at("field-id").get<int>(),
                             .name = field.at("name").get<std::string>(),
                             .transform = transform.value_or(Transform()),
                             .type = transform && source ? transform->result_type(source) : nullptr});
    }
    specs_[spec.id] = std::move(spec);
  }
}

// Readers refuse a history that runs backwards, as it would when machines' clocks differ.
int64_t TableMetadata::timestamp_ms() const { return std::max(now() / 1000, last_updated_ms_); }

Json TableMetadata::next_version(const std::optional<std::string>& previous_file) const {
  Json document = document_;
  document["location"] = location_;
  document["last-updated-ms"] = timestamp_ms();
  document["last-sequence-number"] = last_sequence_number_;
  document["last-column-id"] = last_column_id_;
  document["current-schema-id"] = schema_id_;
  document["default-spec-id"] = spec_id_;
  document["properties"] = properties_;
  if (previous_file) {
    Json& log = document["metadata-log"];
    log.push_back({{"timestamp-ms", last_updated_ms_}, {"metadata-file", *previous_file}});
    while (log.size() > logged_metadata_files) log.erase(0);
  }
  return document;
}

Result<const PartitionSpec*> TableMetadata::usable_spec(int id) const {
  const auto spec = specs_.find(id);
  const auto is_usable = [](const PartitionField& field) { return field.type != nullptr; };
  if (spec != specs_.end() && std::ranges::all_of(spec->second.fields, is_usable)) return &spec->second;
  return fail("its files are partitioned in a way that tidegate cannot follow");
}

Json TableMetadata::spec_fields(int id) const {
  for (const Json& spec : document_.at("partition-specs")) {
    if (spec.at("spec-id") == id) return spec.at("fields");
  }
  return Json::array();
}

std::optional<std::string> TableMetadata::property(const std::string& name) const {
  const auto found = properties_.find(name);
  return found == properties_.end() ? std::nullopt : std::optional(found->second);
}

const Snapshot* TableMetadata::snapshot(std::optional<int64_t> id) const {
  const auto found = id ? snapshots_.find(*id) : snapshots_.end();
  return found == snapshots_.end() ? nullptr : &found->second;
}

std::vector<TableMetadata::HistoryEntry> TableMetadata::history() const {
  std::vector<HistoryEntry> entries;
  for (const Json& entry : list_in(document_, "snapshot-log")) {
    entries.push_back({time_of(entry), entry.at("snapshot-id").get<int64_t>()});
  }
  return entries;
}

std::set<int64_t> TableMetadata::named_snapshots() const {
  std::set<int64_t> ids;
  if (current_snapshot_id_) ids.insert(*current_snapshot_id_);
  for (const Json& ref : list_in(document_, "refs")) ids.insert(ref.at("snapshot-id").get<int64_t>());
  return ids;
}

void TableMetadata::set_schema(const arrow::Schema& columns, const std::map<std::string, std::string>& new_names) {
  if (schema_ && new_names.empty() && schema_->Equals(columns)) return;
  arrow::FieldVector previous = schema_ ? schema_->fields() : arrow::FieldVector();
  for (auto& field : previous) {
    if (const auto name = new_names.find(field->name()); name != new_names.end()) field = field->WithName(name->second);
  }
  schema_ = assign_field_ids(columns, arrow::Schema(previous), last_column_id_);
  schema_id_ = find_or_add(document_["schemas"], "schema-id", schema_to_json(*schema_, 0));
}

Result<void> TableMetadata::set_partitioning(const std::vector<PartitionRule>& rules) {
  int last_id = document_.value("last-partition-id", before_first_partition_id);
  Json fields = Json::array();
  for (PartitionField& field : TG_TRY(bind_rules(rules, *schema_))) {
    for (const auto& [id, spec] : specs_) {
      for (const PartitionField& old : spec.fields) {
        if (old.type && old.source_id == field.source_id && old.transform == field.transform) field.id = old.id;
      }
    }
    if (field.id == 0) field.id = ++last_id;
    fields.push_back({{"source-id", field.source_id},
                      {"field-id", field.id},
                      {"name", field.name},
                      {"transform", field.transform.text()}});
  }
  document_["last-partition-id"] = last_id;
  spec_id_ = find_or_add(document_["partition-specs"], "spec-id", {{"spec-id", 0}, {"fields", std::move(fields)}});
  read_specs();
  return {};
}

void TableMetadata::add_snapshot(Snapshot snapshot) {
  const int64_t time = timestamp_ms();
  snapshot.made_at = time * 1000;
  snapshot.schema_id = schema_id_;
  Json entry = {
      {"snapshot-id", snapshot.id}, {"sequence-number", snapshot.sequence_number}, {"timestamp-ms", time},
      {"schema-id", schema_id_},    {"manifest-list", snapshot.manifest_list},     {"summary", snapshot.summary}};
  if (snapshot.parent_id) entry["parent-snapshot-id"] = *snapshot.parent_id;
  document_["snapshots"].push_back(std::move(entry));
  document_["snapshot-log"].push_back({{"timestamp-ms", time}, {"snapshot-id", snapshot.id}});
  document_["current-snapshot-id"] = snapshot.id;
  document_["refs"]["main"]["snapshot-id"] = snapshot.id;
  document_["refs"]["main"]["type"] = "branch";
  current_snapshot_id_ = snapshot.id;
  last_sequence_number_ = snapshot.sequence_number;
  snapshots_[snapshot.id] = std::move(snapshot);
}

void TableMetadata::remove_snapshots(const std::set<int64_t>& ids) {
  const auto goes = [&](const Json& entry) { return ids.contains(entry.at("snapshot-id").get<int64_t>()); };
  for (const char* key : {"snapshots", "statistics", "partition-statistics", "snapshot-log"}) {
    if (!document_.contains(key) || !document_.at(key).is_array()) continue;
    auto& entries = document_[key].get_ref<Json::array_t&>();
    // A gap in the log would make an older snapshot seem to have been current for longer than it was.
    if (const auto last = std::ranges::find_last_if(entries, goes);
        !last.empty() && key == std::string_view("snapshot-log")) {
      entries.erase(entries.begin(), last.begin());
    }
    std::erase_if(entries, goes);
  }
  for (const int64_t id : ids) snapshots_.erase(id);
}

Result<void> TableMetadata::rewind_to(const Snapshot& snapshot) {
  schema_id_ = snapshot.schema_id.value_or(schema_id_);
  schema_ = TG_TRY(schema_in(document_, schema_id_));
  current_snapshot_id_ = snapshot.id;
  return {};
}

}  // namespace tidegate::iceberg
