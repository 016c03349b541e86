#include "project/table_keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/time.h"
#include "project/file_keys.h"

namespace tidegate {
namespace {

Result<std::vector<ColumnRule>> parse_columns(const Section& columns) {
  std::vector<ColumnRule> rules;
  for (const Setting& column : columns.members()) {
    const Section keys = TG_TRY(column.section({"exclude", "type"}));
    ColumnRule rule{.name = column.key(), .exclude = TG_TRY(keys.flag("exclude"))};
    if (const Setting* type = keys.find("type"))
      rule.type = TG_TRY(within(type->origin(), parse_type(TG_TRY(type->text()))));
    rules.push_back(std::move(rule));
  }
  return rules;
}

Result<Lookback> parse_lookback(const Setting& setting) {
  const std::string text = TG_TRY(setting.text());
  if (const auto count = parse_integer(text); count && *count >= 0) return Lookback{*count, false};
  if (const auto length = parse_duration(text)) return Lookback{*length, true};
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

Result<void> parse_reading(Reader reader, const Setting& item, const Section& keys, TableSpec& spec) {
  spec.cursor = TG_TRY(keys.text("replication_key"));
  const Setting* method = keys.find("replication_method");
  spec.method = method != nullptr     ? TG_TRY(parse_method(*method))
                : spec.cursor.empty() ? spec.method
                                      : Method::incremental;
  if (method != nullptr || !spec.cursor.empty()) spec.method_is_open = false;
  if (spec.method == Method::incremental && spec.cursor.empty() && reader == Reader::database) {
    return item.wrong(fmt::format("table {} is incremental but has no replication_key", printable(spec.name.text())),
                      "name the column that rises whenever a row is written, as in `replication_key: updated_at`");
  }
  if (spec.method != Method::incremental) spec.cursor.clear();

  if (const Setting* key = keys.find("primary_key")) spec.primary_key = TG_TRY(parse_key(*key));
  if (const Setting* lookback = keys.find("lookback")) spec.lookback = TG_TRY(parse_lookback(*lookback));
  const Section columns = TG_TRY(keys.section("columns"));
  spec.columns = TG_TRY(parse_columns(columns));
  spec.where = trim(TG_TRY(keys.text("where")));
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
  for (const std::string& key : file_keys()) {
    if (const Setting* setting = keys.find(key); setting != nullptr && reader != Reader::files)
      return setting->wrong(fmt::format("`{}` is a setting of files", key),
                            "remove it, or make source.url a folder or bucket");
  }
  if (reader == Reader::database) return {};
  if (!spec.where.empty())
    return spec.wrong("where", "cannot have a `where`: only a database can filter",
                      "load it whole, and filter it in SQL");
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

}  // namespace

// Singer's spellings are taken too.
Result<Method> parse_method(const Setting& setting) {
  const std::string word = TG_TRY(setting.choice({"incremental", "full", "full_table", "log_based", "window"}));
  if (word == "window") {
    return setting.wrong("this version does not support the method window", "use incremental, log_based or full");
  }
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
                "detect_deletes"};
    std::ranges::copy(file_keys(), std::back_inserter(known));
    keys = TG_TRY(item.section(known));
    if (keys.find("name") == nullptr) return item.wrong("this table has no name", "add `name: orders`");
  }
  PipelineTable table = pipeline.table_named(TG_TRY(parse_name(item.is_section() ? *keys.find("name") : item)));
  table.source.origins[""] = item.origin();
  TG_TRY(parse_reading(pipeline.reader, item, keys, table.source));
  TG_TRY(check_reader(pipeline.reader, keys, table.source));
  table.source.files = TG_TRY(parse_file_keys(keys));

  if (const Setting* rename = keys.find("rename")) {
    table.name = TG_TRY(rename->text());
    if (table.name.empty() || table.name.starts_with('.') || table.name.find_first_of("/\\") != std::string::npos) {
      return rename->wrong("a table cannot be renamed to " + quote(table.name),
                           "write a plain name; target.prefix chooses the folder");
    }
  }
  TG_TRY(parse_layout(pipeline, keys, table));
  if (TG_TRY(keys.flag("detect_deletes"))) TG_TRY(keys.refuse({"detect_deletes"}));
  return table;
}

bool is_of_files(const Setting& item) {
  const Section keys = item.is_section() ? item.section().value_or(Section()) : Section();
  const auto has = [&](const std::string& key) { return keys.find(key) != nullptr; };
  return std::ranges::any_of(file_keys(), has) ||
         (lower(keys.text("replication_method").value_or("")) == "incremental" && !has("replication_key"));
}

}  // namespace tidegate
