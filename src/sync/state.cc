#include "sync/state.h"

#include <fmt/format.h>

#include "run/transfer.h"
#include "sources/change_log.h"
#include "sync/api_run.h"

namespace tidegate {
namespace {

constexpr int state_file_version = 1;

std::string state_file_path(const Target& target) {
  return fmt::format(".tidegate/state/{}/state.json", path_safe(target.pipeline().name));
}

Result<Json> entry_of(const Target& target, const std::string& name) {
  const auto bookmark = TG_TRY(Bookmark::of(TG_TRY(target.open_table(name))));
  return bookmark ? state_entry(*bookmark) : Json();
}

Result<void> commit_bookmark(Table& table, const Bookmark& bookmark) {
  TableState state = *table.state();
  state.bookmark = bookmark.to_json();
  TG_TRY(table.commit(table.metadata(), std::nullopt, state));
  return table.publish();
}

// `value` as the position of the cursor that `bookmark` has.
Result<Json> position_at(const Bookmark& bookmark, const std::string& value) {
  if (bookmark.reader == Reader::api) return api_position_at(bookmark, value);
  const CursorKind kind = TG_TRY(CursorPosition::from_json(bookmark.position)).kind;
  std::string digits = value;
  if (kind == CursorKind::id) std::erase(digits, ',');  // As `status` prints them.
  const Result<int64_t> parsed = parse_cursor(kind, digits);
  if (!parsed) return fail(ErrorKind::config, parsed.error().message, parsed.error().hint);
  return CursorPosition::by_hand(kind, *parsed).to_json();
}

Result<void> set_one(const Target& target, const PipelineTable& spec, const std::string& value) {
  Table table = TG_TRY(target.open_table(spec.name));
  if (!table.exists() && spec.source.endpoint)
    return fail(ErrorKind::config, "it has not been loaded yet", "give the table a `start` in its pipeline");
  if (!table.exists()) {
    return create_empty(target, *TG_TRY(target.open_source()), spec, table,
                        [&](const Bookmark& bookmark) { return position_at(bookmark, value); });
  }
  TG_TRY(within(spec.name, target.check_owner(table, "change its state through that pipeline")));
  std::optional<Bookmark> bookmark = TG_TRY(Bookmark::of(table));
  if (!bookmark || bookmark->reset) {
    return fail(fmt::format("table {} has no bookmark to move", quote(spec.name)),
                reload_hint(target.pipeline(), spec));
  }
  TG_TRY(bookmark->check_settings(target.pipeline(), spec, table.layout()));
  bookmark->position = TG_TRY(position_at(*bookmark, value));
  // Whoever sets a bookmark vouches for the source, as is needed after a dump and restore.
  bookmark->shape = {.types = bookmark->shape.types};
  return commit_bookmark(table, *bookmark);
}

}  // namespace

Result<Json> state_entry(const Bookmark& bookmark) {
  Json entry = {{"replication_method", bookmark.reader == Reader::model ? model_method : name_of(bookmark.method)}};
  if (bookmark.reset) entry["reset"] = true;
  if (bookmark.shows_itself() && !bookmark.reset) entry.update(bookmark.position.at("entry"));
  if (const auto in_log = bookmark.log_position()) entry["log_position"] = *in_log;
  const auto position = TG_TRY(bookmark.cursor_position());
  if (!position) return entry;
  const auto shown = [&](int64_t value) {
    return position->kind == CursorKind::id ? Json(value) : Json(format_cursor(position->kind, value));
  };
  entry["replication_key"] = bookmark.cursor;
  entry["replication_key_value"] = position->high ? shown(*position->high) : Json();
  entry["floor"] = position->floor ? shown(position->floor->value) : Json();
  return entry;
}

Result<Json> read_state(const Target& target, const std::map<std::string, Json>& known) {
  Json bookmarks = Json::object();
  for (const PipelineTable& table : TG_TRY(target.known_tables())) {
    const Result<Json> entry = known.contains(table.name) ? known.at(table.name) : entry_of(target, table.name);
    if (!entry) {
      bookmarks[table.name] = {{"error", entry.error().message}, {"hint", entry.error().hint}};
    } else if (!entry->is_null()) {
      bookmarks[table.name] = *entry;
    }
  }
  return Json{{"version", state_file_version}, {"bookmarks", std::move(bookmarks)}};
}

Result<std::optional<std::string>> read_state_file(const Target& target) {
  return get_if_present(target.store(), state_file_path(target));
}

Result<void> write_state_file(const Target& target, const std::map<std::string, Json>& known,
                              const std::string& stored) {
  const std::string text = pretty_json(TG_TRY(read_state(target, known)));
  if (text == stored) return {};
  return within("the tables are committed, but state.json is out of date",
                target.store().put(state_file_path(target), text));
}

Result<void> create_empty(const Target& target, Source& source, const PipelineTable& spec, Table& table,
                          const std::function<Result<Json>(const Bookmark&)>& position) {
  Plan plan = TG_TRY(source.plan(request_for(spec, 1)));
  plan.tasks.clear();
  Bookmark bookmark = Bookmark::of(spec.source, plan);
  bookmark.position = TG_TRY(position(bookmark));
  Transfer transfer{source, plan, table, TG_TRY(target.load_options(spec, table, plan)), bookmark.to_json()};
  LocalExecutor executor(1);
  TableRecord record;
  return transfer.run(executor, record);
}

Result<void> set_cursor(const Target& target, const PipelineTable& spec, const std::string& value) {
  return retry_conflicts([&] { return set_one(target, spec, value); });
}

Result<void> set_state(const Target& target, const std::string& table, const std::string& value) {
  if (const Reader reader = target.pipeline().reader; reader != Reader::database && reader != Reader::api) {
    return fail(ErrorKind::config, "only a table of a built-in database reader or of an API has a cursor to set",
                reader == Reader::tap ? "give a tap its state with `tidegate state import`"
                                      : "`tidegate state reset` has everything read again");
  }
  const auto chosen = TG_TRY(choose_tables(target.pipeline(), TG_TRY(target.known_tables()), {table}));
  if (chosen.size() > 1)
    return fail(ErrorKind::config, quote(table) + " is loaded more than once", "give its name in the lake");
  if (chosen[0].source.method != Method::incremental) {
    return fail(ErrorKind::config, fmt::format("table {} has no cursor to set", quote(table)),
                "only a table with `replication_method: incremental` has one");
  }
  TG_TRY(target.check_bucket());
  TG_TRY(set_cursor(target, chosen[0], value));
  return write_state_file(target);
}

Result<Names> drop_log(const Target& target) {
  if (target.pipeline().reader != Reader::database)
    return fail(ErrorKind::config, "only a built-in database reader has a slot to drop", "leave out --drop-slot");
  const std::unique_ptr<Source> source = TG_TRY(target.open_source());
  return source->log() != nullptr ? source->log()->drop() : Names();
}

Result<Names> reset_state(const Target& target, const Names& tables) {
  const auto chosen = TG_TRY(choose_tables(target.pipeline(), TG_TRY(target.known_tables()), tables));
  TG_TRY(target.check_bucket());
  Names done;
  for (const PipelineTable& spec : chosen) {
    TG_TRY(retry_conflicts([&]() -> Result<void> {
      Table table = TG_TRY(target.open_table(spec.name));
      TG_TRY(within(spec.name, target.check_owner(table, "change its state through that pipeline")));
      std::optional<Bookmark> bookmark = TG_TRY(Bookmark::of(table));
      if (!bookmark) return {};
      bookmark->reset = true;
      if (!bookmark->shows_itself()) bookmark->position = nullptr;
      TG_TRY(commit_bookmark(table, *bookmark));
      done.push_back(spec.name);
      return {};
    }));
  }
  if (!done.empty()) TG_TRY(write_state_file(target));
  return done;
}

}  // namespace tidegate
