#include "sync/state_import.h"

#include <fmt/format.h>

#include <algorithm>

#include "sources/change_log.h"
#include "sources/singer/catalog.h"
#include "sources/singer/state_text.h"
#include "sync/state.h"
#include "sync/tap_state.h"

namespace tidegate {
namespace {

std::string older_rows_note(const Pipeline& pipeline) {
  return fmt::format(
      "Older rows are not in tidegate's tables: what the other tool has loaded stays where it put it, and is not read "
      "again. For whole tables, use `tidegate run {} --full`.",
      printable(pipeline.name));
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : compact_json(value); }

// Null if it has none.
Result<Json> bookmark_of(const Json& bookmarks, const PipelineTable& spec) {
  for (const bool loosely : {false, true}) {
    Names found;
    for (const auto& [stream, bookmark] : bookmarks.items()) {
      if (bookmark.is_object() && is_stream_of(stream, spec.source.name, loosely)) found.push_back(stream);
    }
    if (found.size() == 1) return bookmarks.at(found[0]);
    if (found.size() > 1)
      return spec.source.wrong("name", listing("could be any of the state's", found), "write its name as schema.table");
  }
  return Json();
}

// Empty if the tap had not finished a first reading.
Result<std::string> cursor_in(const Json& bookmark, const PipelineTable& spec) {
  const Json value = bookmark.value("replication_key_value", Json());
  if (value.is_null()) return "";
  const std::string key = text_of(bookmark.value("replication_key", Json(spec.source.cursor)));
  if (!parse_cursor(CursorKind::id, text_of(value)) && !parse_cursor(CursorKind::timestamptz, text_of(value))) {
    return spec.source.wrong("replication_key", fmt::format("has the value {} in that state", quote(text_of(value))),
                             "a cursor is a whole number, a date or a time");
  }
  if (lower(key) == lower(spec.source.cursor)) return text_of(value);
  return spec.source.wrong("replication_key", fmt::format("has the replication_key {} in that state", quote(key)),
                           "make the two the same, or take the table out of the state file");
}

std::string log_position_in(const Json& bookmark) {
  const bool is_copying = bookmark.contains("max_pk_values") || bookmark.contains("last_pk_fetched");
  if (is_copying) return "";
  if (bookmark.contains("log_file") && bookmark.contains("log_pos"))
    return text_of(bookmark["log_file"]) + ":" + text_of(bookmark["log_pos"]);
  return text_of(
      bookmark.value("log_position", bookmark.value("lsn", bookmark.value("replication_key_value", Json("")))));
}

// False if it cannot be used.
Result<bool> import_log_position(const Target& target, const PipelineTable& spec, const std::string& text) {
  Table table = TG_TRY(target.open_table(spec.name));
  if (table.exists()) return false;
  const std::unique_ptr<Source> source = TG_TRY(target.open_source());
  const Json adopted = source->log() != nullptr ? TG_TRY(source->log()->adopt(text)) : Json();
  if (adopted.is_null()) return false;
  TG_TRY(create_empty(target, *source, spec, table, [&](const Bookmark& bookmark) -> Result<Json> {
    Json position = bookmark.position;
    position.update(adopted);
    return position;
  }));
  return true;
}

Result<Names> import_for_database(const Target& target, const std::string& state) {
  const Json bookmarks = TG_TRY(parse_json(state)).value("bookmarks", Json::object());
  std::vector<std::pair<PipelineTable, std::string>> places;
  Names left_out;
  for (const PipelineTable& spec : TG_TRY(target.known_tables())) {
    if (spec.source.method == Method::full || spec.source.method == Method::window) continue;
    const Json bookmark = TG_TRY(bookmark_of(bookmarks, spec));
    const bool is_logged = spec.source.method == Method::log_based;
    const std::string place = bookmark.is_null() ? ""
                              : is_logged        ? log_position_in(bookmark)
                                                 : TG_TRY(cursor_in(bookmark, spec));
    if (place.empty()) left_out.push_back(spec.name);
    if (!place.empty()) places.emplace_back(spec, place);
  }
  if (places.empty()) {
    Names streams;
    for (const auto& [stream, bookmark] : bookmarks.items()) streams.push_back(printable(stream));
    return fail(ErrorKind::config, "the state has no bookmark for any incremental or log_based table of the pipeline",
                listing("list the tables under `tables`, each with its replication_key; the state has", streams));
  }
  Names notes;
  Names imported;
  for (const auto& [spec, place] : places) {
    const auto take = [&]() -> Result<bool> {
      if (spec.source.method == Method::log_based) return import_log_position(target, spec, place);
      TG_TRY(set_cursor(target, spec, place));
      return true;
    };
    const std::string context =
        fmt::format("table {}{}", quote(spec.name), imported.empty() ? "" : listing(", after", imported));
    Result<bool> taken = within(context, take());
    // A mistake in the configuration promises that nothing was changed.
    if (!taken && !imported.empty() && taken.error().kind == ErrorKind::config) taken.error().kind = ErrorKind::failed;
    if (TG_TRY(taken)) {
      imported.push_back(spec.name);
      notes.push_back(fmt::format("{} goes on from {}.", printable(spec.name), printable(place)));
    } else {
      notes.push_back(
          fmt::format("The log position of {} is not used: only a table that has not been loaded can take one, and "
                      "only in a MySQL binary log. It goes on from its own, or is copied whole.",
                      printable(spec.name)));
    }
  }
  if (!left_out.empty())
    notes.push_back(listing("The state has no bookmark for:", left_out) +
                    ". They are read as if there had been no import.");
  if (imported.empty()) return notes;
  TG_TRY(write_state_file(target));
  notes.push_back(listing("The next run reads only what is new of:", imported) + ".");
  notes.push_back(older_rows_note(target.pipeline()));
  return notes;
}

}  // namespace

Result<Names> import_state(const Target& target, const std::string& state) {
  const Pipeline& pipeline = target.pipeline();
  if (pipeline.reader == Reader::model)
    return fail(ErrorKind::config, "a model has no Singer state", "name a pipeline");
  if (pipeline.reader == Reader::api)
    return fail(ErrorKind::config, "an API has no Singer state",
                "give each table the `start` that it is to go on from");
  if (pipeline.reader == Reader::files) {
    return fail(ErrorKind::config,
                fmt::format("pipeline {} reads files, which have no Singer state", printable(pipeline.name)),
                "run it: it reads each file once, and then only new and changed ones");
  }
  TG_TRY(target.check_bucket());
  if (pipeline.reader == Reader::database) return import_for_database(target, state);
  if (pipeline.default_method == Method::full && pipeline.tables.empty()) {
    return fail(
        ErrorKind::config,
        fmt::format("pipeline {} reads every row in each run, so it has no use for a state", printable(pipeline.name)),
        "make it incremental first");
  }
  const TapState saved = TG_TRY(TapState::read(target));
  const TapState imported{.state = state, .is_imported = true, .catalog_flag = saved.catalog_flag};
  TG_TRY(imported.write(target));
  return Names{"The next run gives the tap this state, so that it sends only what is new.", older_rows_note(pipeline)};
}

}  // namespace tidegate
