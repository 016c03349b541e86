#include "sources/singer/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "sources/values/value_rows.h"

namespace tidegate {
namespace {

Json& metadata_at(Json& stream, const Json& breadcrumb) {
  Json& entries = stream["metadata"];
  for (Json& entry : entries) {
    if (entry["breadcrumb"] == breadcrumb && entry["metadata"].is_object()) return entry["metadata"];
  }
  entries.push_back({{"breadcrumb", breadcrumb}, {"metadata", Json::object()}});
  return entries.back()["metadata"];
}

// Taps put one fact in several places.
template <typename T>
T first_of(std::initializer_list<std::pair<const Json*, const char*>> places) {
  for (const auto& [object, key] : places) {
    const auto found = object->find(key);
    const bool fits = found != object->end() && (std::is_same_v<T, Names> ? found->is_array() : found->is_string());
    if (fits && !found->empty()) return found->template get<T>();
  }
  return {};
}

const char* singer_name(Method method) {
  return method == Method::full ? "FULL_TABLE" : method == Method::incremental ? "INCREMENTAL" : "LOG_BASED";
}

CatalogStream describe(Json& stream) {
  const Json own = metadata_at(stream, Json::array());
  CatalogStream found{.id = first_of<std::string>({{&stream, "tap_stream_id"}, {&stream, "stream"}}),
                      .name = first_of<std::string>({{&stream, "stream"}, {&stream, "tap_stream_id"}}),
                      .schema = first_of<std::string>({{&own, "schema-name"}, {&own, "database-name"}}),
                      .table = first_of<std::string>({{&stream, "table_name"}}),
                      .key = first_of<Names>({{&own, "table-key-properties"}, {&stream, "key_properties"}})};
  found.is_database_table = !found.table.empty() && !found.schema.empty();
  if (stream["schema"].contains("properties")) {
    for (const auto& [name, type] : stream["schema"]["properties"].items()) found.columns.push_back(name);
  }
  const auto forced =
      first_of<std::string>({{&own, "forced-replication-method"}, {&stream, "forced-replication-method"}});
  found.method_is_forced = !forced.empty();
  const auto said =
      forced.empty() ? first_of<std::string>({{&own, "replication-method"}, {&stream, "replication_method"}}) : forced;
  for (const Method method : {Method::full, Method::incremental, Method::log_based}) {
    if (said == singer_name(method)) found.method = method;
  }
  if (!first_of<std::string>({{&own, "replication-key"}, {&stream, "replication_key"}}).empty() && !found.method)
    found.method = Method::incremental;
  return found;
}

}  // namespace

bool is_stream_of(std::string_view stream, const TableName& table, bool loosely) {
  const std::string dashed = table.schema.empty() ? table.table : table.schema + "-" + table.table;
  if (stream == dashed || (!table.schema.empty() && stream == table.schema + "." + table.table)) return true;
  return loosely && (stream.ends_with("-" + dashed) || (table.schema.empty() && stream.ends_with("." + table.table)));
}

bool CatalogStream::is_named(const TableName& wanted, bool loosely) const {
  if (is_stream_of(id, wanted, false) || is_stream_of(name, wanted, false)) return true;
  if (!loosely) return false;
  if (table.empty()) return is_stream_of(id, wanted, true);
  return table == wanted.table && (wanted.schema.empty() || wanted.schema == schema || is_stream_of(id, wanted, true));
}

Result<TapCatalog> TapCatalog::parse(std::string_view text) {
  const auto read = [&]() -> Result<TapCatalog> {
    TapCatalog catalog;
    catalog.document_ = TG_TRY(parse_json(text));
    if (!catalog.document_.contains("streams") || !catalog.document_["streams"].is_array())
      return fail("it lists no streams");
    for (Json& stream : catalog.document_["streams"]) {
      if (catalog.streams_.emplace_back(describe(stream)).id.empty()) return fail("a stream has no name");
      metadata_at(stream, Json::array())["selected"] = false;
      if (stream["schema"].contains("selected")) stream["schema"]["selected"] = false;
    }
    return catalog;
  };
  return within("what the tap printed for --discover is not a catalog", catching(read),
                "for a tap that has no --discover, set `source.discover: false`");
}

Result<size_t> TapCatalog::find(const TableSpec& spec) const {
  std::vector<size_t> found;
  for (const bool loosely : {false, true}) {
    for (size_t i = 0; i < streams_.size(); ++i) {
      if (streams_[i].is_named(spec.name, loosely)) found.push_back(i);
    }
    if (!found.empty()) break;
  }
  Names ids;
  for (size_t i = 0; i < streams_.size(); ++i) {
    if (found.empty() || std::ranges::contains(found, i)) ids.push_back(streams_[i].id);
  }
  if (found.empty())
    return spec.wrong("name", "is not among the tap's streams",
                      suggest(spec.name.text(), ids, listing("they are", ids)));
  if (found.size() > 1)
    return spec.wrong("name", "could be more than one of the tap's streams", listing("write one of", ids));

  const Names& columns = streams_[found[0]].columns;
  const auto check = [&](const std::string& setting, const std::string& name) -> Result<void> {
    if (columns.empty() || name.empty() || name.starts_with("_sdc_") || std::ranges::contains(columns, name)) return {};
    return spec.wrong(setting, "has no column " + quote(name),
                      suggest(name, columns, listing("its columns are", columns)));
  };
  TG_TRY(check("replication_key", spec.cursor));
  for (const std::string& name : spec.primary_key.value_or(Names())) TG_TRY(check("primary_key", name));
  for (const ColumnRule& rule : spec.columns) TG_TRY(check("columns." + rule.name, rule.name));
  return found[0];
}

void TapCatalog::select(size_t stream, const TableSpec& spec, std::optional<Method> method) {
  Json& entry = document_["streams"][stream];
  const auto is_wanted = [&](const std::string& column) {
    const ColumnRule* rule = rule_for(spec, column);
    return rule == nullptr || !rule->exclude || column == spec.cursor;
  };
  Names unlisted = streams_[stream].columns;
  for (Json& part : entry["metadata"]) {
    if (!part.is_object()) continue;
    const Json& breadcrumb = part["breadcrumb"];
    if (breadcrumb.size() != 2 || !breadcrumb[1].is_string() || !part["metadata"].is_object()) continue;
    const auto column = breadcrumb[1].get<std::string>();
    part["metadata"]["selected"] =
        is_wanted(column) && first_of<std::string>({{&part["metadata"], "inclusion"}}) != "unsupported";
    std::erase(unlisted, column);
  }
  for (const std::string& column : unlisted)
    entry["metadata"].push_back(
        {{"breadcrumb", Json::array({"properties", column})}, {"metadata", {{"selected", is_wanted(column)}}}});
  // The oldest taps look in the schema.
  if (entry["schema"].is_object()) entry["schema"]["selected"] = true;

  Json own = metadata_at(entry, Json::array());
  own["selected"] = true;
  if (method) entry["replication_method"] = own["replication-method"] = singer_name(*method);
  if (!spec.cursor.empty()) entry["replication_key"] = own["replication-key"] = spec.cursor;
  if (spec.primary_key) {
    // Not in a chain: a new member of an object moves its others.
    for (const char* key : {"table-key-properties", "view-key-properties"}) own[key] = *spec.primary_key;
    entry["key_properties"] = *spec.primary_key;
  }
  metadata_at(entry, Json::array()) = own;
}

}  // namespace tidegate
