#include "project/table_keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/decimal.h"
#include "base/zone.h"
#include "project/api_keys.h"
#include "project/file_keys.h"
#include "project/length.h"
#include "sources/window.h"

namespace tidegate {
namespace {

Result<std::vector<ColumnRule>> parse_columns(const Section& columns) {
  std::vector<ColumnRule> rules;
  for (const Setting& column : columns.members()) {
    const Section keys = TG_TRY(column.section({"exclude", "type"}));
    const bool exclude = TG_TRY(keys.flag("exclude"));
    ColumnRule rule{.name = column.key(), .exclude = exclude};
    if (const Setting* type = keys.find("type"))
      rule.type = TG_TRY(within(type->origin(), parse_type(TG_TRY(type->text()))));
    rules.push_back(std::move(rule));
  }
  return rules;
}

Result<Lookback> parse_lookback(const Setting& setting) {
  const std::string text = TG_TRY(setting.text());
  if (const auto count = parse_integer(text); count && *count >= 0) return Lookback{*count, false};
  if (const auto length = length_of(text)) return Lookback{*length, true};
  return setting.wrong("lookback cannot be " + quote(text),
                       "write a time such as 30s, 10m, 2h or 1d, or a count of ids");
}

Result<Names> parse_key(const Setting& setting) {
  Names key = TG_TRY(setting.names());
  for (const std::string& column : key) {
    if (std::ranges::count(key, column) > 1)
      return setting.wrong("primary_key names " + quote(column) + " twice", "keep one");
  }
  return key;
}

Result<TableName> parse_name(const Setting& setting) {
  const std::string text = TG_TRY(setting.text());
  const auto name = TableName::parse(text);
  if (!name) {
    return setting.wrong(quote(text) + " is not a table's name",
                         R"(write table or schema.table; a name that holds a dot goes in double quotes, as '"v1.2"')");
  }
  return *name;
}

// What a workflow hands down may come from data, and we cannot quote it for every source's SQL.
Result<std::string> parse_where(const Setting& setting) {
  const Variables::Values& given = setting.variables().given();
  for (const std::string& name : Variables::names_in(TG_TRY(setting.written()))) {
    const std::string value = given.contains(name) ? given.at(name) : "";
    const bool is_word = std::ranges::all_of(value, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
    if (is_word || ExactNumber::parse(value) || parse_timestamp(value)) continue;
    return setting.wrong(fmt::format("${{{}}} comes from a workflow, and is not a word, a number or a time", name),
                         "only those can stand in `where`");
  }
  return std::string(trim(TG_TRY(setting.text())));
}

Result<void> parse_reading(Reader reader, const Setting& item, const Section& keys, TableSpec& spec) {
  spec.cursor = TG_TRY(keys.text("replication_key"));
  const Setting* method = keys.find("replication_method");
  spec.method = method != nullptr     ? TG_TRY(parse_method(*method))
                : spec.cursor.empty() ? spec.method
                                      : Method::incremental;
  if (method != nullptr || !spec.cursor.empty()) spec.method_is_open = false;
  if (spec.method == Method::window && spec.cursor.empty()) {
    return item.wrong(
        fmt::format("table {} is loaded by window but has no replication_key", printable(spec.name.text())),
        "name the date or time that says which window a row is in, as in `replication_key: created_at`");
  }
  if (spec.method == Method::incremental && spec.cursor.empty() &&
      (reader == Reader::database || reader == Reader::api)) {
    return item.wrong(fmt::format("table {} is incremental but has no replication_key", printable(spec.name.text())),
                      "name the column that rises whenever a row is written, as in `replication_key: updated_at`");
  }
  if (spec.method != Method::incremental && spec.method != Method::window) spec.cursor.clear();

  if (const Setting* key = keys.find("primary_key")) spec.primary_key = TG_TRY(parse_key(*key));
  if (const Setting* lookback = keys.find("lookback")) spec.lookback = TG_TRY(parse_lookback(*lookback));
  const Section columns = TG_TRY(keys.section("columns"));
  spec.columns = TG_TRY(parse_columns(columns));
  if (const Setting* where = keys.find("where")) spec.where = TG_TRY(parse_where(*where));
  if (spec.method == Method::log_based && !spec.where.empty()) {
    return keys.find("where")->wrong(
        "`where` cannot filter a change log",
        "load the whole table and filter it in SQL, or use `replication_method: incremental`");
  }
  spec.strict = TG_TRY(keys.flag("strict"));
  spec.timezone = TG_TRY(keys.timezone());
  for (const Setting& key : keys.members()) spec.origins[key.key()] = key.origin();
  for (const Setting& column : columns.members()) spec.origins["columns." + column.key()] = column.origin();
  return {};
}

Result<void> parse_layout(const Pipeline& pipeline, const Section& keys, PipelineTable& table) {
  table.mode = pipeline.default_mode(table.source);
  const bool must_append = table.mode == WriteMode::append;
  if (const Setting* mode = keys.find("write_mode")) {
    table.mode = TG_TRY(mode->choice({"merge", "append"})) == "merge" ? WriteMode::merge : WriteMode::append;
    if (must_append && table.mode == WriteMode::merge) {
      return mode->wrong("`format: parquet` only appends, so it cannot merge",
                         "for a mirror with no delete files, use `format: iceberg` and `deletes: rewrite`");
    }
  }
  if (const Setting* rules = keys.find("partition_by")) {
    for (const std::string& rule : TG_TRY(rules->names())) {
      table.partition_by.push_back(TG_TRY(within(rules->origin(), iceberg::PartitionRule::parse(rule))));
    }
  }
  return table.keeping.read(keys);
}

// What a database does for us, and a tap or a file cannot.
Result<void> check_reader(Reader reader, const Section& keys, const TableSpec& spec) {
  for (const std::string& key : endpoint_keys()) {
    if (const Setting* setting = keys.find(key); setting != nullptr && reader != Reader::api)
      return setting->wrong(fmt::format("`{}` is a setting of APIs", key),
                            "remove it, or make source.url an https:// address");
  }
  for (const std::string& key : file_keys()) {
    if (reader == Reader::api && (key == "path" || key == "format")) continue;
    if (const Setting* setting = keys.find(key); setting != nullptr && reader != Reader::files)
      return setting->wrong(fmt::format("`{}` is a setting of files", key),
                            "remove it, or make source.url a folder or bucket");
  }
  if (reader == Reader::database) return {};
  if (!spec.where.empty())
    return spec.wrong("where", "cannot have a `where`: only a database can filter",
                      "load it whole, and filter it in SQL");
  if (reader == Reader::api && spec.method == Method::log_based)
    return spec.wrong("replication_method", "is of an API, which has no change log", "use incremental, window or full");
  if (reader == Reader::tap && spec.method == Method::window)
    return spec.wrong("replication_method", "is of a tap, which cannot be asked for a window", "use incremental");
  if (reader == Reader::api || spec.method == Method::window) return {};
  if (spec.lookback) return spec.wrong("lookback", "has no cursor of ours to look back from", "remove `lookback`");
  if (reader == Reader::tap) return {};
  if (spec.method == Method::log_based)
    return spec.wrong("replication_method", "is made of files, which have no change log",
                      "use incremental, which reads new and changed files");
  if (!spec.cursor.empty() && spec.cursor != file_column) {
    return spec.wrong("replication_key", "is made of files, whose only replication_key is _tg_file",
                      "remove it: new and changed files are found without one");
  }
  return {};
}

Result<void> parse_window(Reader reader, const Setting& item, const Section& keys, TableSpec& spec) {
  if (spec.method != Method::window) {
    if (keys.find("allow_empty") != nullptr || (keys.find("start") != nullptr && reader != Reader::api)) {
      return spec.wrong(keys.find("allow_empty") != nullptr ? "allow_empty" : "start",
                        "has a setting that is for `replication_method: window`", "remove it, or use that method");
    }
    return {};
  }
  const Lookback lookback = spec.lookback.value_or(Lookback());
  if (!lookback.is_time && lookback.amount != 0)
    return spec.wrong("lookback", "is loaded by window, so its lookback is a length of time",
                      "write one such as 2h or 3d");
  const bool allows_empty = TG_TRY(keys.flag("allow_empty"));
  WindowSettings window{
      .session = *item.variables().session(), .lookback = lookback.amount, .allows_empty = allows_empty};
  if (const Setting* start = keys.find("start")) {
    const std::optional<ParsedTime> time = parse_timestamp(TG_TRY(start->text()));
    if (!time) return start->wrong("start is not a date or a time", "write one such as 2026-01-01");
    window.start = time->has_offset ? time->time : instant_of(window.session.zone(), time->time);
  }
  const auto of_session = [&](const char* key) {
    const Setting* setting = keys.find(key);
    return setting != nullptr && Variables::uses_session(setting->written().value_or("")) ? setting : nullptr;
  };
  if (const Setting* where = of_session("where")) {
    return where->wrong("a window may span several sessions, so its `where` cannot depend on one",
                        "leave the times to the window, and widen that with `lookback`");
  }
  if (const Setting* path = of_session("path"); path != nullptr && reader == Reader::files)
    window.path_in = [path = *path](const Session& session) {
      return path.under(path.variables().in_session(session)).text();
    };
  spec.window = std::make_shared<WindowSettings>(std::move(window));
  return {};
}

}  // namespace

// Singer's spellings are taken too.
Result<Method> parse_method(const Setting& setting) {
  const std::string word = TG_TRY(setting.choice({"incremental", "full", "full_table", "log_based", "window"}));
  if (word == "window") return Method::window;
  if (word == "log_based") return Method::log_based;
  return word == "incremental" ? Method::incremental : Method::full;
}

Result<PipelineTable> parse_table(const Pipeline& pipeline, const Setting& item) {
  Section keys;
  if (item.is_section()) {
    Names known{"name",
                "replication_method",
                "replication_key",
                "primary_key",
                "rename",
                "where",
                "lookback",
                "strict",
                "columns",
                "write_mode",
                "timezone",
                "time_zone",
                "deletes",
                "partition_by",
                "retention",
                "on_schema_change",
                "detect_deletes",
                "allow_empty",
                "start"};
    std::ranges::copy(endpoint_keys(), std::back_inserter(known));
    std::ranges::copy(file_keys(), std::back_inserter(known));
    keys = TG_TRY(item.section(known));
    if (keys.find("name") == nullptr) return item.wrong("this table has no name", "add `name: orders`");
  }
  PipelineTable table = pipeline.table_named(TG_TRY(parse_name(item.is_section() ? *keys.find("name") : item)));
  table.source.origins[""] = item.origin();
  TG_TRY(parse_reading(pipeline.reader, item, keys, table.source));
  TG_TRY(check_reader(pipeline.reader, keys, table.source));
  TG_TRY(parse_window(pipeline.reader, item, keys, table.source));
  if (pipeline.reader == Reader::api) table.source.endpoint = TG_TRY(parse_endpoint(item, keys, table.source));
  if (pipeline.reader != Reader::api) table.source.files = TG_TRY(parse_file_keys(keys));

  if (const Setting* rename = keys.find("rename")) {
    table.name = TG_TRY(rename->text());
    if (table.name.empty() || table.name.starts_with('.') || table.name.find_first_of("/\\") != std::string::npos) {
      return rename->wrong("a table cannot be renamed to " + quote(table.name),
                           "write a plain name; target.prefix chooses the folder");
    }
  }
  TG_TRY(parse_layout(pipeline, keys, table));
  const bool detects_deletes = TG_TRY(keys.flag("detect_deletes"));
  // The other methods of a database find deletes anyway, but a window only within itself.
  if (detects_deletes && (pipeline.reader != Reader::database || table.source.window))
    return table.source.wrong("detect_deletes", "has no cursor in a database, which `detect_deletes` is for",
                              "remove it");
  table.detects_deletes = table.source.method == Method::incremental && detects_deletes;
  return table;
}

Reader likely_reader(const Section& source, const std::vector<Setting>& tables) {
  const auto has_any = [](const Section& keys, const Names& wanted) {
    return std::ranges::any_of(wanted, [&](const std::string& key) { return keys.find(key) != nullptr; });
  };
  if (has_any(source, api_keys())) return Reader::api;
  Reader reader = Reader::database;
  for (const Setting& item : tables) {
    const Section keys = item.section().value_or(Section());
    if (has_any(keys, endpoint_keys()) || keys.text("path").value_or("").starts_with('/')) return Reader::api;
    const bool is_incremental = lower(keys.text("replication_method").value_or("")) == "incremental";
    if (has_any(keys, file_keys()) || (is_incremental && !has_any(keys, {"replication_key"}))) reader = Reader::files;
  }
  return reader;
}

}  // namespace tidegate
