#include "sync/bookmark.h"

#include <fmt/format.h>

#include <algorithm>

#include "sources/window.h"

namespace tidegate {
namespace {

// Version 2 added `log_based`, version 3 files, taps and models, and version 4 windows and APIs. Each bookmark is
// written in the lowest that can hold it.
constexpr int bookmark_version = 4;

// The last one if none has that name.
template <typename Choice>
Choice named(std::string_view name, std::initializer_list<Choice> choices) {
  return *std::find_if(choices.begin(), choices.end() - 1, [&](Choice choice) { return name_of(choice) == name; });
}

using Words = std::map<std::string, std::string>;

}  // namespace

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.'; };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return printable(word + "'");
}

std::string reload_hint(const Pipeline& pipeline, const PipelineTable& table) {
  if (pipeline.file.empty()) return "load it again by adding --full --table " + shell_word(table.source.name.text());
  if (pipeline.reader == Reader::model)
    return fmt::format("rebuild it with `tidegate run {} --full`", shell_word(pipeline.name));
  return fmt::format("load it again with `tidegate run {} --full --table {}`", shell_word(pipeline.name),
                     shell_word(table.name));
}

Bookmark Bookmark::of(const TableSpec& spec, const Plan& plan) {
  return {.source_table = spec.name.text(),
          .method = spec.method,
          .cursor = spec.cursor,
          .filter = spec.where.empty() ? "" : digest(spec.where),
          .shape = plan.shape,
          .position = plan.position};
}

Result<std::optional<Bookmark>> Bookmark::of(const Table& table) {
  if (!table.state()) return std::nullopt;
  const Json& json = table.state()->bookmark;
  const auto read = [&]() -> Result<std::optional<Bookmark>> {
    TG_TRY(check_version(json, bookmark_version));
    return Bookmark{.reader = named(json.value("reader", ""),
                                    {Reader::files, Reader::tap, Reader::model, Reader::api, Reader::database}),
                    .source_table = json.at("source_table").get<std::string>(),
                    .method = named(json.at("method").get<std::string>(),
                                    {Method::full, Method::log_based, Method::window, Method::incremental}),
                    .cursor = json.at("replication_key").get<std::string>(),
                    .filter = json.at("where_digest").get<std::string>(),
                    .shape = {.types = json.at("source_types").get<Words>(),
                              .places = json.at("source_places").get<Words>(),
                              .identity = json.at("source_identity").get<std::string>(),
                              .storage = json.at("source_storage").get<std::string>(),
                              .definition = json.at("source_definition").get<std::string>()},
                    .dropped = json.at("dropped_columns").get<Names>(),
                    .position = json.at("position"),
                    .reset = json.at("reset").get<bool>(),
                    .copy_cause = json.value("copy_cause", ""),
                    .full_load = FullLoad::in(json)};
  };
  return within("its bookmark cannot be read", catching(read),
                "restore its newest metadata file from a backup, or delete that file to go back one version");
}

Json Bookmark::to_json() const {
  Json json{{"version", reader == Reader::api || method == Method::window ? 4
                        : reader != Reader::database                      ? 3
                        : method == Method::log_based                     ? 2
                                                                          : 1},
            {"source_table", source_table},
            {"method", name_of(method)},
            {"replication_key", cursor},
            {"where_digest", filter},
            {"source_types", shape.types},
            {"source_places", shape.places},
            {"source_identity", shape.identity},
            {"source_storage", shape.storage},
            {"source_definition", shape.definition},
            {"dropped_columns", dropped},
            {"position", position},
            {"reset", reset}};
  if (reader != Reader::database) json["reader"] = name_of(reader);
  if (!copy_cause.empty()) json["copy_cause"] = copy_cause;
  if (full_load) json["full_load"] = full_load->to_json();
  return json;
}

Result<std::optional<CursorPosition>> Bookmark::cursor_position() const {
  if (position.is_null() || method == Method::log_based || shows_itself()) return std::nullopt;
  return CursorPosition::from_json(position);
}

std::optional<std::string> Bookmark::log_position() const {
  if (method != Method::log_based || !position.is_object() || reader != Reader::database) return std::nullopt;
  return position.value("log_position", "");
}

Result<std::string> Bookmark::describe() const {
  if (shows_itself()) return reset ? "" : position.value("shown", "");
  if (const auto in_log = log_position()) return *in_log;
  const auto at = TG_TRY(cursor_position());
  if (!at || !at->high) return "";
  return cursor + "=" + (at->kind == CursorKind::id ? thousands(*at->high) : format_cursor(at->kind, *at->high));
}

Result<Names> Bookmark::notes() const {
  Names all;
  const auto at = TG_TRY(cursor_position());
  if (const auto hold = at ? at->describe_hold() : std::nullopt) all.push_back(*hold);
  if (method != Method::window || reset) return all;
  const std::vector<Span> gaps = TG_TRY(Coverage::from_json(position)).gaps();
  if (gaps.empty()) return all;
  all.push_back(fmt::format("no session has loaded its rows from {} until {}{}; `tidegate backfill --rerun` does",
                            format_instant(gaps[0].from), format_instant(gaps[0].to),
                            gaps.size() > 1 ? ", nor those of " + counted(std::ssize(gaps) - 1, "later gap") : ""));
  return all;
}

Result<void> Bookmark::check_settings(const Pipeline& pipeline, const PipelineTable& table,
                                      const Layout& stored) const {
  const TableSpec& spec = table.source;
  const Bookmark wanted = of(spec, {});
  const auto changed = [&](const std::string& key, std::string_view was) {
    return spec.wrong(key, fmt::format("was loaded with {}", was),
                      "undo the change, or " + reload_hint(pipeline, table));
  };
  if (source_table != wanted.source_table) return changed("name", "the rows of " + quote(source_table));
  if (stored.plain != pipeline.plain) return changed("name", stored.plain ? "`format: parquet`" : "`format: iceberg`");
  if (reader != pipeline.reader) return changed("name", fmt::format("another kind of source ({})", name_of(reader)));
  if (stored.mode != table.mode) return changed("write_mode", fmt::format("`write_mode: {}`", name_of(stored.mode)));
  if (spec.method == Method::full) return {};  // It reads every row anyway.
  if (spec.method_is_open) return {};
  if (method != spec.method)
    return changed("replication_method", fmt::format("`replication_method: {}`", name_of(method)));
  if (cursor != spec.cursor)
    return changed("replication_key", cursor.empty() ? "no replication_key" : "the replication_key " + quote(cursor));
  if (filter != wanted.filter) return changed("where", filter.empty() ? "no `where`" : "another `where`");
  return {};
}

Result<void> Bookmark::check_source(const PipelineTable& table, const Layout& stored, const Plan& plan) const {
  const bool incremental = table.source.method == Method::incremental;
  if (table.source.method != Method::full && !shape.identity.empty() && shape.identity != plan.shape.identity) {
    return fail(ErrorKind::changed,
                "it is not the table that was loaded: it was made anew, or the source is another database",
                incremental ? "if it holds the same rows, accept it with `tidegate state set`" : "");
  }
  if (stored.key != plan.key && (!table.source.cursor.empty() || table.mode == WriteMode::append)) {
    return fail(ErrorKind::changed,
                fmt::format("{}, {}", listing("its primary key was", stored.key), listing("and is now", plan.key)));
  }
  return {};
}

}  // namespace tidegate
