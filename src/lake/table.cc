#include "lake/table.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "iceberg/folder_catalog.h"
#include "iceberg/schema.h"
#include "lake/plain_files.h"
#include "lake/stored_file.h"

namespace tidegate {
namespace {

constexpr int state_version = 1;

struct TiedState {
  std::optional<int64_t> snapshot_id;
  TableState state;
};

std::string encode(const TiedState& tied) {
  Json json({{"version", state_version},
             {"snapshot_id", value_or_null(tied.snapshot_id)},
             {"primary_key", tied.state.key},
             {"write_mode", name_of(tied.state.mode)},
             {"format", tied.state.plain ? "parquet" : "iceberg"},
             {"rows", tied.state.rows},
             {"field_ids", tied.state.field_ids},
             {"fingerprint", value_or_null(tied.state.fingerprint)},
             {"bookmark", tied.state.bookmark}});
  if (tied.state.seq_lead != 0) json["seq_lead"] = tied.state.seq_lead;
  return compact_json(json);
}

Result<std::optional<TiedState>> decode(const iceberg::Properties& properties) {
  const auto text = properties.find(state_key);
  if (text == properties.end()) return std::nullopt;
  return catching([&]() -> Result<std::optional<TiedState>> {
    const Json json = TG_TRY(parse_json(text->second));
    TG_TRY(check_version(json, state_version));
    return TiedState{.snapshot_id = optional_member<int64_t>(json, "snapshot_id"),
                     .state = {.key = json.at("primary_key").get<Names>(),
                               .mode = json.at("write_mode") == "append" ? WriteMode::append : WriteMode::merge,
                               .plain = json.at("format") == "parquet",
                               .rows = json.at("rows").get<int64_t>(),
                               .field_ids = json.at("field_ids").get<std::map<std::string, int>>(),
                               .fingerprint = optional_member<std::string>(json, "fingerprint"),
                               .bookmark = json.at("bookmark"),
                               .seq_lead = json.value("seq_lead", int64_t{0})}};
  });
}

bool is_filled(const TableState& state, const arrow::Schema& schema, const std::string& name) {
  const auto field = schema.GetFieldByName(name);
  return field && state.field_ids.contains(name) && state.field_ids.at(name) == iceberg::field_id(*field);
}

// Without their keys and history columns, rows can be neither matched nor told to be current.
bool fits(const TableState& state, const arrow::Schema& schema) {
  Names needed = state.key;
  if (state.mode == WriteMode::append) needed.insert(needed.end(), {op_column, seq_column, loaded_at_column});
  return std::ranges::all_of(needed, [&](const std::string& name) { return is_filled(state, schema, name); });
}

// The property is the newest word, since a bookmark can move with no new snapshot. But it speaks only for the
// snapshot that it names, and for compactions of that one.
Result<std::optional<TableState>> find_state(const iceberg::TableMetadata& metadata) {
  const std::optional<TiedState> property = TG_TRY(decode(metadata.properties()));
  const iceberg::Snapshot* snapshot = metadata.current_snapshot();
  std::optional<int64_t> id = snapshot != nullptr ? std::optional(snapshot->id) : std::nullopt;
  while (!property || property->snapshot_id != id) {
    if (snapshot == nullptr) return std::nullopt;
    const std::optional<TiedState> summary = TG_TRY(decode(snapshot->summary));
    if (summary && summary->snapshot_id == id) return summary->state;
    if (snapshot->operation() != "replace") return std::nullopt;
    id = snapshot->parent_id;
    const iceberg::Snapshot* parent = metadata.snapshot(id);
    if (parent != nullptr && parent->sequence_number >= snapshot->sequence_number) return fail("its history loops");
    snapshot = parent;
  }
  return property->state;
}

}  // namespace

std::string_view name_of(WriteMode mode) { return mode == WriteMode::merge ? "merge" : "append"; }

Schema Layout::stored_columns() const {
  if (mode == WriteMode::merge) return columns;
  arrow::FieldVector fields = columns->fields();
  fields.push_back(arrow::field(op_column, arrow::utf8()));
  fields.push_back(arrow::field(seq_column, arrow::int64()));
  fields.push_back(arrow::field(loaded_at_column, timestamptz_type()));
  return arrow::schema(std::move(fields));
}

bool Layout::operator==(const Layout& other) const {
  return key == other.key && mode == other.mode && plain == other.plain && columns->Equals(*other.columns);
}

Result<Table> Table::open(std::shared_ptr<const iceberg::Catalog> catalog) {
  iceberg::TableVersion version = TG_TRY(catalog->load());
  Table table(std::move(catalog), std::move(version));
  table.state_ =
      TG_TRY(within("cannot read the bookmark in " + printable(table.version_.file), find_state(table.metadata()),
                    "restore that file from a backup, or delete it to go back one version"));
  if (table.state_ && !fits(*table.state_, *table.metadata().schema())) table.state_.reset();
  return table;
}

Result<Table> Table::open(std::shared_ptr<Store> store, const std::string& path) {
  return open(std::make_shared<iceberg::FolderCatalog>(std::move(store), path));
}

bool Table::exists() const { return metadata().current_snapshot() != nullptr || metadata().property(state_key); }

Result<void> Table::presume_state() {
  const std::optional<TiedState> last = TG_TRY(decode(metadata().properties()));
  // If the history does say which state belongs to the rows, that one did not fit the schema.
  if (!last || TG_TRY(find_state(metadata())) || !fits(last->state, *metadata().schema())) return {};
  int64_t rows = 0;
  const std::vector<StoredFile> files = TG_TRY(stored_files(TG_TRY(manifests())));
  for (const StoredFile& file : files) {
    rows += file.data.rows - TG_TRY(count_deletes(folder(), file));
  }
  if (rows != last->state.rows) return {};
  // A rewrite of rows that had lost their keys, or what tells the current ones, cannot be mended by merging.
  for (const StoredFile& file : files) {
    for (const std::string& name : last->state.mode == WriteMode::append ? Names{seq_column} : last->state.key) {
      const auto stats = file.data.columns.find(last->state.field_ids.at(name));
      if (stats != file.data.columns.end() && stats->second.nulls > 0) return {};
    }
  }
  state_ = last->state;
  state_->fingerprint.reset();
  presumed_ = true;
  return {};
}

Names Table::unfilled_columns() const {
  Names names = metadata().schema()->field_names();
  std::erase_if(names, [&](const std::string& name) { return is_filled(*state_, *metadata().schema(), name); });
  return names;
}

Layout Table::layout() const {
  // Another engine's edits void the bookmark, not the meaning of the columns.
  std::optional<TableState> known = state_;
  if (!known) {
    if (const auto property = decode(metadata().properties()); property && *property) known = (*property)->state;
  }
  Layout layout{.columns = metadata().schema()};
  if (!known) return layout;
  layout.key = known->key;
  layout.mode = known->mode;
  layout.plain = known->plain;
  if (layout.mode == WriteMode::append) {
    arrow::FieldVector fields = layout.columns->fields();
    std::erase_if(fields, [](const auto& field) {
      return field->name() == op_column || field->name() == seq_column || field->name() == loaded_at_column;
    });
    layout.columns = arrow::schema(std::move(fields));
  }
  return layout;
}

Result<iceberg::Manifests> Table::manifests() const {
  auto manifests = iceberg::read_snapshot(folder(), metadata());
  if (!manifests && manifests.error().hint.empty()) {
    manifests.error().hint = damage_hint;
  }
  return manifests;
}

Result<void> Table::unless_overtaken(Result<void> result) const {
  if (result || result.error().kind != ErrorKind::damaged) return result;
  const Result<Table> newest = reopen();
  if (newest && newest->version_.file != version_.file) result.error().kind = ErrorKind::conflict;
  return result;
}

Result<Table> Table::as_of(Micros time) const {
  if (layout().plain) {
    return fail(ErrorKind::config, "a table of `format: parquet` keeps no snapshots",
                "use --history, whose column _tg_loaded_at says when each version came");
  }
  const iceberg::Snapshot* snapshot = nullptr;
  std::optional<Micros> earliest;
  for (const auto& entry : metadata().history()) {
    if (entry.since <= time) snapshot = metadata().snapshot(entry.snapshot_id);
    if (!earliest && metadata().snapshot(entry.snapshot_id) != nullptr) earliest = entry.since;
  }
  if (snapshot == nullptr) {
    return fail("it has no snapshot of " + format_instant(time),
                earliest ? fmt::format("the history that `retention` has kept begins at {}", format_instant(*earliest))
                         : "it has none at all");
  }
  Table past = *this;
  TG_TRY(past.version_.metadata.rewind_to(*snapshot));
  past.state_ = TG_TRY(find_state(past.metadata()));
  return past;
}

Result<void> Table::reserve(const iceberg::TableMetadata& first) {
  if (folder().shared_store()) return {};
  version_ = TG_TRY(catalog_->reserve(first));
  // Some catalogs answer with the table that is there already.
  if (exists()) return fail(ErrorKind::conflict, "another writer created it first");
  return check_writable();
}

Result<void> Table::commit(iceberg::TableMetadata next, std::optional<iceberg::Snapshot> snapshot,
                           const TableState& state) {
  const iceberg::Snapshot* current = snapshot ? &*snapshot : next.current_snapshot();
  const std::string text = encode({current != nullptr ? std::optional(current->id) : std::nullopt, state});
  next.set_property(state_key, text);
  if (snapshot) {
    snapshot->summary[state_key] = text;
    next.add_snapshot(*snapshot);
  }
  version_ = TG_TRY(catalog_->commit(version_, next));
  state_ = state;
  presumed_ = false;
  return {};
}

Result<void> Table::publish() {
  if (version_.hint_is_current) return {};
  const auto publish_newest = [&]() -> Result<void> {
    // Looking again after the write keeps a slow writer from leaving its older number behind.
    for (Table newest = *this; !newest.version_.hint_is_current; newest = TG_TRY(reopen())) {
      if (newest.layout().plain) TG_TRY(settle_plain_files(newest));
      if (TG_TRY(catalog_->point_hint_at(newest.version_.number))) break;
    }
    return {};
  };
  TG_TRY(within("other readers may still see the previous version", publish_newest()));
  version_.hint_is_current = true;
  return {};
}

}  // namespace tidegate
