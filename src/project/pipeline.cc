#include "project/pipeline.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/time.h"

namespace tidegate {
namespace {

constexpr size_t longest_folder_name = 255;

// Singer's spellings are taken too.
Result<Method> parse_method(const Setting& setting) {
  const std::string word = TG_TRY(setting.choice({"incremental", "full", "full_table", "log_based", "window"}));
  if (word == "window") {
    return setting.wrong("this version does not support the method window", "use incremental, log_based or full");
  }
  if (word == "log_based") return Method::log_based;
  return word == "incremental" ? Method::incremental : Method::full;
}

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

Result<void> parse_reading(const Setting& item, const Section& keys, TableSpec& spec) {
  spec.cursor = TG_TRY(keys.text("replication_key"));
  const Setting* method = keys.find("replication_method");
  spec.method = method != nullptr     ? TG_TRY(parse_method(*method))
                : spec.cursor.empty() ? spec.method
                                      : Method::incremental;
  if (spec.method == Method::incremental && spec.cursor.empty()) {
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

Result<void> parse_layout(const Section& keys, bool plain, PipelineTable& table) {
  const bool must_append = plain && table.source.method != Method::full;
  table.mode = must_append ? WriteMode::append : WriteMode::merge;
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

Result<PipelineTable> parse_table(const Pipeline& pipeline, const Setting& item) {
  Section keys;
  if (item.is_section()) {
    keys = TG_TRY(item.section({"name", "replication_method", "replication_key", "primary_key", "rename", "where",
                                "lookback", "strict", "columns", "write_mode", "timezone", "time_zone", "deletes",
                                "partition_by", "retention", "on_schema_change", "detect_deletes", "path"}));
    if (keys.find("name") == nullptr) return item.wrong("this table has no name", "add `name: orders`");
  }
  PipelineTable table = pipeline.table_named(TG_TRY(parse_name(item.is_section() ? *keys.find("name") : item)));
  table.source.origins[""] = item.origin();
  TG_TRY(parse_reading(item, keys, table.source));

  if (const Setting* rename = keys.find("rename")) {
    table.name = TG_TRY(rename->text());
    if (table.name.empty() || table.name.starts_with('.') || table.name.find_first_of("/\\") != std::string::npos) {
      return rename->wrong("a table cannot be renamed to " + quote(table.name),
                           "write a plain name; target.prefix chooses the folder");
    }
  }
  TG_TRY(parse_layout(keys, pipeline.plain, table));
  if (TG_TRY(keys.flag("detect_deletes"))) TG_TRY(keys.refuse({"detect_deletes"}));
  TG_TRY(keys.refuse({"path"}));
  return table;
}

Result<SourceSpec> parse_source(const Setting& setting, const Section& keys, const Section& config,
                                const std::string& folder) {
  SourceSpec source{.folder = folder, .origin = setting.origin()};
  source.url = trim(TG_TRY(keys.text("url")));
  source.tap = TG_TRY(keys.text("tap"));
  if (source.url.empty() == source.tap.empty()) {
    return setting.wrong("source needs either a url or a tap",
                         "write `url: postgres://user@host/database` or `url: sqlite:shop.db`");
  }
  if (const Setting* url = keys.find("url")) source.origin = url->origin();
  if (const Setting* native = keys.find("native"); native && !TG_TRY(native->flag())) {
    return native->wrong("this version does not run Singer taps", "remove `native: false` to use the built-in reader");
  }
  for (const char* key : {"replication_slot", "publication"}) {
    if (const Setting* entry = keys.find(key)) source.config[key] = {TG_TRY(entry->text()), entry->origin()};
  }
  for (const Setting& entry : config.members()) {
    if (entry.is_empty() && entry.key().contains(':'))
      return entry.wrong("a key here has no value", "put a space after the colon");
    if (entry.is_empty() || entry.key() == "default_replication_method") continue;
    if (entry.key() != "filter_schemas") {
      source.config[entry.key()] = {TG_TRY(entry.text()), entry.origin()};
      continue;
    }
    for (const std::string& names : TG_TRY(entry.names())) {
      for (const std::string_view name : split(names, ',')) source.schemas.emplace_back(trim(name));
    }
  }
  return source;
}

Result<void> parse_target(const Section& target, const std::string& folder, Pipeline& pipeline) {
  TG_TRY(pipeline.lake.read(target, "bucket", folder));
  if (const Setting* format = target.find("format"))
    pipeline.plain = TG_TRY(format->choice({"iceberg", "parquet"})) == "parquet";
  if (const Setting* catalog = target.find("catalog"); catalog != nullptr && pipeline.plain) {
    return catalog->wrong("`format: parquet` cannot use a catalog", "remove one of the two");
  }
  if (pipeline.plain) pipeline.lake.catalog.reset();
  const Setting* prefix = target.find("prefix");
  if (prefix == nullptr) return {};
  const std::string text = TG_TRY(prefix->text());
  pipeline.prefix.clear();
  for (const std::string_view part : split(text, '/')) {
    if (path_safe(part) != part) {
      return prefix->wrong(fmt::format("prefix cannot hold {}", quote(part)),
                           "write folders inside the bucket, as raw/postgres");
    }
    pipeline.prefix = join_path(pipeline.prefix, part);
  }
  return {};
}

}  // namespace

PipelineTable Pipeline::table_named(const TableName& table) const {
  return {.name = table.schema.empty() ? table.table : table.schema + "_" + table.table,
          .source = {.name = table, .method = default_method},
          .mode = plain && default_method != Method::full ? WriteMode::append : WriteMode::merge,
          .keeping = lake.keeping};
}

std::string Pipeline::table_path(const std::string& table) const { return join_path(prefix, path_safe(table)); }

Result<void> check_distinct(const std::vector<PipelineTable>& tables) {
  std::map<std::string, const PipelineTable*> seen;
  for (const PipelineTable& table : tables) {
    if (path_safe(table.name).size() > longest_folder_name) {
      return table.source.wrong("name", "has a name too long for a folder", "give it a shorter one with `rename`");
    }
    const auto [other, added] = seen.emplace(lower(path_safe(table.name)), &table);
    if (added) continue;
    return table.source.wrong("name",
                              fmt::format("and table {} would both land as {}",
                                          printable(other->second->source.name.text()), quote(table.name)),
                              "list the tables, and give one of these another name with `rename`");
  }
  return {};
}

Result<Pipeline> parse_pipeline(const std::string& name, const Setting& file, const std::string& folder,
                                const LakeSettings& lake) {
  const Section keys = TG_TRY(file.section({"source", "tables", "target", "schedule", "on_schema_change"}));
  const Setting* source = keys.find("source");
  if (source == nullptr) return file.wrong("the pipeline has no source", "add `source: {url: \"sqlite:shop.db\"}`");
  const Section source_keys = TG_TRY(source->section(
      {"url", "tap", "config", "native", "default_replication_method", "replication_slot", "publication"}));
  const Section config = TG_TRY(source_keys.section("config"));
  Pipeline pipeline{.name = name,
                    .source = parse_source(*source, source_keys, config, folder),
                    .lake = lake,
                    .prefix = path_safe(name)};
  TG_TRY(pipeline.lake.keeping.read(keys));
  const Names target_keys{"bucket", "prefix", "format", "catalog", "deletes", "retention", "on_schema_change"};
  TG_TRY(parse_target(TG_TRY(keys.section("target", target_keys)), folder, pipeline));

  const Setting* method = config.find("default_replication_method");
  if (method == nullptr) method = source_keys.find("default_replication_method");
  if (method != nullptr) pipeline.default_method = TG_TRY(parse_method(*method));

  // An empty list must not come to mean every table.
  const auto tables = std::ranges::find(keys.members(), "tables", &Setting::key);
  if (tables != keys.members().end()) {
    for (const Setting& item : tables->is_empty() ? std::vector<Setting>() : TG_TRY(tables->items())) {
      pipeline.tables.push_back(TG_TRY(parse_table(pipeline, item)));
    }
    if (pipeline.tables.empty())
      return tables->wrong("tables is empty", "list some, or remove the key to load every table");
    TG_TRY(check_distinct(pipeline.tables));
  } else if (pipeline.default_method == Method::incremental) {
    return method->wrong("incremental tables need a replication_key each", "list them under `tables`");
  }

  TG_TRY(TG_TRY(keys.section("schedule", {"cron", "full_cron", "verify_cron", "timezone", "time_zone"})).timezone());
  return pipeline;
}

}  // namespace tidegate
