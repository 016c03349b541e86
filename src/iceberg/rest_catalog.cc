#include "iceberg/rest_catalog.h"

#include <fmt/format.h>

#include <set>

#include "base/retry.h"
#include "iceberg/schema.h"

namespace tidegate::iceberg {
namespace {

std::string tables_path(const Names& name_space) {
  return fmt::format("namespaces/{}/tables", url_encode(join(name_space, "\x1F")));
}

template <typename T>
bool failed_as(const Result<T>& result, ErrorKind kind) {
  return !result && result.error().kind == kind;
}

// The catalog's own properties, then the table's, then the credentials whose prefix fits its location best.
Properties access_in(const Json& answer, Properties properties) {
  const auto add = [&](const Json& holder) {
    for (const auto& [name, value] : optional_member<Properties>(holder, "config").value_or(Properties())) {
      properties[name] = value;
    }
  };
  add(answer);
  const auto location = answer.at("metadata").at("location").get<std::string>() + "/";
  std::map<std::string, Json> fitting;
  for (const Json& credential : answer.value("storage-credentials", Json::array())) {
    const auto prefix = credential.at("prefix").get<std::string>();
    if (location.starts_with(prefix)) fitting[prefix] = credential;
  }
  if (!fitting.empty()) add(fitting.rbegin()->second);
  return properties;
}

// The entries of `after` whose id `before` lacks.
Json added_to(const Json& before, const Json& after, const char* list, const char* id) {
  std::set<int64_t> known;
  for (const Json& entry : before.value(list, Json::array())) known.insert(entry.at(id).get<int64_t>());
  Json added = Json::array();
  for (const Json& entry : after.value(list, Json::array())) {
    if (!known.contains(entry.at(id).get<int64_t>())) added.push_back(entry);
  }
  return added;
}

// A commit, as what must still hold of `base` and the steps from there to `next`.
Json commit_request(const TableMetadata& base, const TableMetadata& next) {
  const Json before = base.next_version();
  const Json after = next.next_version();
  const Snapshot* parent = base.current_snapshot();
  Json requirements =
      Json::array({{{"type", "assert-table-uuid"}, {"uuid", before.at("table-uuid")}},
                   {{"type", "assert-ref-snapshot-id"},
                    {"ref", "main"},
                    {"snapshot-id", parent != nullptr ? Json(parent->id) : Json()}},
                   {{"type", "assert-current-schema-id"}, {"current-schema-id", base.schema_id()}},
                   {{"type", "assert-last-assigned-field-id"}, {"last-assigned-field-id", before.at("last-column-id")}},
                   {{"type", "assert-default-spec-id"}, {"default-spec-id", base.spec().id}}});

  Json updates = Json::array();
  for (const Json& schema : added_to(before, after, "schemas", "schema-id")) {
    updates.push_back({{"action", "add-schema"}, {"schema", schema}, {"last-column-id", after.at("last-column-id")}});
  }
  if (next.schema_id() != base.schema_id()) {
    updates.push_back({{"action", "set-current-schema"}, {"schema-id", next.schema_id()}});
  }
  for (const Json& spec : added_to(before, after, "partition-specs", "spec-id")) {
    requirements.push_back({{"type", "assert-last-assigned-partition-id"},
                            {"last-assigned-partition-id", before.at("last-partition-id")}});
    updates.push_back({{"action", "add-spec"}, {"spec", spec}});
  }
  if (next.spec().id != base.spec().id)
    updates.push_back({{"action", "set-default-spec"}, {"spec-id", next.spec().id}});
  for (const Json& snapshot : added_to(before, after, "snapshots", "snapshot-id")) {
    updates.push_back({{"action", "add-snapshot"}, {"snapshot", snapshot}});
    Json ref = after.at("refs").at("main");
    ref.update({{"action", "set-snapshot-ref"}, {"ref-name", "main"}});
    updates.push_back(std::move(ref));
  }
  // Some servers take only one id at a time.
  for (const auto& [id, snapshot] : base.snapshots()) {
    if (next.snapshot(id) == nullptr)
      updates.push_back({{"action", "remove-snapshots"}, {"snapshot-ids", Json::array({id})}});
  }
  const Json refs = next.snapshots().size() < base.snapshots().size() ? before.value("refs", Json()) : Json();
  for (const auto& [name, ref] : refs.items()) {
    if (name == "main") continue;
    requirements.push_back({{"type", "assert-ref-snapshot-id"}, {"ref", name}, {"snapshot-id", ref.at("snapshot-id")}});
  }
  Properties changed = next.properties();
  std::erase_if(changed, [&](const auto& entry) { return base.property(entry.first) == entry.second; });
  if (!changed.empty()) updates.push_back({{"action", "set-properties"}, {"updates", changed}});
  return {{"requirements", std::move(requirements)}, {"updates", std::move(updates)}};
}

bool has_landed(const TableMetadata& base, const TableMetadata& next, const TableMetadata& found) {
  const Snapshot* added = next.current_snapshot();
  if (added != nullptr && base.snapshot(added->id) == nullptr) return found.snapshot(added->id) != nullptr;
  return found.schema_id() == next.schema_id() && found.spec().id == next.spec().id &&
         found.properties() == next.properties() && found.snapshots().size() == next.snapshots().size();
}

}  // namespace

RestCatalog::RestCatalog(std::shared_ptr<RestClient> client, Names name_space, std::string name, std::string location)
    : client_(std::move(client)),
      namespace_(std::move(name_space)),
      name_(std::move(name)),
      location_(std::move(location)),
      path_(tables_path(namespace_) + "/" + url_encode(name_)) {}

Result<Names> RestCatalog::list_tables(RestClient& client, const Names& name_space) {
  return catching([&]() -> Result<Names> {
    Names names;
    std::set<std::string> tokens;
    for (std::string token; tokens.insert(token).second;) {
      const auto page =
          client.request(tables_path(name_space) + (token.empty() ? "" : "?pageToken=" + url_encode(token)));
      if (token.empty() && failed_as(page, ErrorKind::not_found)) break;
      for (const Json& table : TG_TRY(page).value("identifiers", Json::array())) names.push_back(table.at("name"));
      token = optional_member<std::string>(*page, "next-page-token").value_or("");
    }
    std::ranges::sort(names);
    return names;
  });
}

Result<TableVersion> RestCatalog::version_of(Json answer) const {
  const auto read = [&]() -> Result<TableVersion> {
    Access access{.properties = access_in(answer, client_->properties()),
                  .renew = [client = client_, path = path_]() -> Result<Properties> {
                    return catching([&]() -> Result<Properties> {
                      return access_in(TG_TRY(client->request(path)), client->properties());
                    });
                  }};
    const auto uuid = answer.at("metadata").at("table-uuid").get<std::string>();
    TableMetadata metadata = TG_TRY(TableMetadata::from_json(std::move(answer.at("metadata"))));
    const TableFolder folder(TG_TRY(open_store(metadata.location(), std::move(access))), "", metadata.location(), uuid);
    return TableVersion{1, std::move(metadata), folder,
                        optional_member<std::string>(answer, "metadata-location").value_or("")};
  };
  return within(fmt::format("cannot use the catalog's table {}.{}", printable(join(namespace_, ".")), printable(name_)),
                catching(read), "give this table another name with `rename`, or another `catalog.namespace`");
}

Result<TableVersion> RestCatalog::load() const {
  Result<Json> answer = client_->request(path_);
  if (failed_as(answer, ErrorKind::not_found)) return TableVersion{.metadata = TableMetadata::create(location_)};
  return version_of(TG_TRY(std::move(answer)));
}

Result<void> RestCatalog::create_namespace() const {
  for (Names levels; const std::string& level : namespace_) {
    levels.push_back(level);
    const Result<Json> made = client_->request("namespaces", {{"namespace", levels}, {"properties", Json::object()}});
    // A parent that is there may well be one that we have no right to create.
    if (!made && !failed_as(made, ErrorKind::conflict) && levels == namespace_) return std::unexpected(made.error());
  }
  return {};
}

Result<TableVersion> RestCatalog::reserve(const TableMetadata& first) const {
  Properties properties = first.properties();
  properties.insert({{"format-version", "2"},
                     {"write.metadata.delete-after-commit.enabled", "true"},
                     {"write.metadata.previous-versions-max", std::to_string(logged_metadata_files)}});
  Json request = {{"name", name_},
                  {"schema", schema_to_json(*first.schema(), 0)},
                  {"partition-spec", {{"spec-id", 0}, {"fields", first.spec_fields(first.spec().id)}}},
                  {"properties", properties}};
  if (!location_.empty()) request["location"] = location_;

  const auto found = client_->request("namespaces/" + url_encode(join(namespace_, "\x1F")));
  if (failed_as(found, ErrorKind::not_found)) TG_TRY(create_namespace());
  return version_of(TG_TRY(client_->request(tables_path(namespace_), request)));
}

Result<void> RestCatalog::check_writable(const TableVersion& version) const {
  return version.number > 0 ? version.folder.check_writable(false) : Result<void>();
}

Result<TableVersion> RestCatalog::commit(const TableVersion& base, const TableMetadata& next) const {
  const Json request = TG_TRY(catching([&]() -> Result<Json> { return commit_request(base.metadata, next); }));
  // A second copy of a commit that has landed fails its requirements, or changes nothing.
  bool may_have_landed = false;
  Result<Json> answer = with_retries([&] {
    Result<Json> attempt = client_->request_once(path_, request);
    may_have_landed = may_have_landed || failed_as(attempt, ErrorKind::unavailable);
    return attempt;
  });
  if (answer) {
    Result<TableMetadata> metadata = TableMetadata::from_json(std::move((*answer)["metadata"]));
    const Json& file = (*answer)["metadata-location"];
    if (metadata)
      return TableVersion{1, *std::move(metadata), base.folder, file.is_string() ? file.get<std::string>() : ""};
    answer = std::unexpected(metadata.error());
    may_have_landed = true;
  }
  // Even a refusal may be the answer to a second copy, which libcurl or a proxy sent unasked.
  Result<TableVersion> found = load();
  if (found && has_landed(base.metadata, next, found->metadata)) return found;
  if (found && !may_have_landed) return std::unexpected(answer.error());
  return unknown_outcome(answer.error().message);
}

}  // namespace tidegate::iceberg
