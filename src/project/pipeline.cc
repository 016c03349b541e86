#include "project/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "project/pipe_dialect.h"
#include "project/source_keys.h"
#include "project/table_keys.h"
#include "project/timing.h"

namespace tidegate {
namespace {

constexpr size_t longest_folder_name = 255;

Result<void> parse_target(const Section& target, const std::string& folder, Pipeline& pipeline) {
  TG_TRY(pipeline.lake.read(target, "bucket", folder));
  if (const Setting* format = target.find("format"))
    pipeline.plain = TG_TRY(format->choice({"iceberg", "parquet"})) == "parquet";
  if (const Setting* catalog = target.find("catalog"); catalog != nullptr && pipeline.plain) {
    return catalog->wrong("`format: parquet` cannot use a catalog", "remove one of the two");
  }
  if (pipeline.plain) pipeline.lake.catalog.reset();
  if (const Setting* prefix = target.find("prefix")) pipeline.prefix = TG_TRY(parse_prefix(*prefix));
  return {};
}

Result<void> parse_own_file(const Setting& file, const std::string& folder, Pipeline& pipeline) {
  const Section keys = TG_TRY(file.section({"source", "tables", "target", "schedule", "on_schema_change"}));
  const Setting* source = keys.find("source");
  if (source == nullptr) return file.wrong("the pipeline has no source", "add `source: {url: \"sqlite:shop.db\"}`");
  const Section of_source = TG_TRY(source->section(source_keys()));
  // An empty list must not come to mean every table.
  const auto tables = std::ranges::find(keys.members(), "tables", &Setting::key);
  const bool lists_tables = tables != keys.members().end();
  const std::vector<Setting> items =
      lists_tables && !tables->is_empty() ? TG_TRY(tables->items()) : std::vector<Setting>();
  if (lists_tables && items.empty())
    return tables->wrong("tables is empty", "list some, or remove the key to load every table");

  pipeline.reader = TG_TRY(parse_reader(of_source)).value_or(likely_reader(of_source, items));
  if (pipeline.reader == Reader::api && !lists_tables)
    return source->wrong("an API cannot list its tables", "add `tables`, each with its `name` and `path`");
  pipeline.source = parse_source(*source, of_source, pipeline.reader, folder);
  TG_TRY(pipeline.lake.keeping.read(keys));
  const Names target_keys{"bucket", "prefix", "format", "catalog", "deletes", "retention", "on_schema_change"};
  if (const Setting* target = keys.find("target"))
    TG_TRY(
        parse_target(TG_TRY(target->under(file.variables().in_no_session()).section(target_keys)), folder, pipeline));

  const Setting* config = of_source.find("config");
  // If it cannot be read, `source` says so.
  const Section of_config = config != nullptr ? config_keys(*config, folder).value_or(Section()) : Section();
  const Setting* method = of_config.find("default_replication_method");
  if (method == nullptr) method = of_source.find("default_replication_method");
  if (method != nullptr) pipeline.default_method = TG_TRY(parse_method(*method));
  if (pipeline.default_method == Method::log_based && pipeline.reader == Reader::files)
    return method->wrong("files have no change log", "use incremental, which reads new and changed files");
  const bool needs_keys = pipeline.default_method == Method::window ||
                          (pipeline.default_method == Method::incremental && pipeline.reader == Reader::database);
  if (needs_keys && !lists_tables) {
    return method->wrong(fmt::format("{} tables need a replication_key each", name_of(*pipeline.default_method)),
                         "list them under `tables`");
  }

  for (const Setting& item : items) pipeline.tables.push_back(TG_TRY(parse_table(pipeline, item)));
  return check_distinct(pipeline.tables);
}

// What is wrong here shows when the tables are read.
bool has_window(const Section& keys) {
  const auto is_window = [](const Section& section, std::string_view key) {
    return lower(section.text(key).value_or("")) == "window";
  };
  const Setting* tables = keys.find("tables");
  for (const Setting& item :
       tables != nullptr ? tables->items().value_or(std::vector<Setting>()) : std::vector<Setting>()) {
    if (is_window(item.section().value_or(Section()), "replication_method")) return true;
  }
  const Section source = keys.section("source").value_or(Section());
  return is_window(source, "default_replication_method") ||
         is_window(source.section("config").value_or(Section()), "default_replication_method");
}

}  // namespace

Result<std::string> parse_prefix(const Setting& setting) {
  const std::string text = TG_TRY(setting.text());
  std::string prefix;
  for (const std::string_view part : split(text, '/')) {
    if (path_safe(part) != part) {
      return setting.wrong(fmt::format("{} cannot hold {}", setting.key(), quote(part)),
                           "write folders inside the bucket, as raw/postgres");
    }
    prefix = join_path(prefix, part);
  }
  return prefix;
}

PipelineTable Pipeline::table_named(const TableName& table) const {
  const TableSpec spec{.name = table,
                       .method = default_method.value_or(
                           reader == Reader::database || reader == Reader::api ? Method::full : Method::incremental),
                       .method_is_open = reader == Reader::tap && !default_method};
  return {.name = table.schema.empty() ? table.table : table.schema + "_" + table.table,
          .source = spec,
          .mode = default_mode(spec),
          .keeping = lake.keeping};
}

WriteMode Pipeline::default_mode(const TableSpec& spec) const {
  // The rows of a changed file are taken out with the plain files that hold them.
  const bool is_by_file = reader == Reader::files && spec.primary_key.value_or(Names()).empty();
  return plain && spec.method != Method::full && !is_by_file ? WriteMode::append : WriteMode::merge;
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

// What was last executed is in the bucket, which only a run asks. Until then the session before stands in for it.
Variables FileContext::variables_for(const Timing& own) const {
  if (variables.session() != nullptr) return variables;
  Session session = own.latest(now());
  session.last_executed = [before = session]() -> Result<std::optional<Micros>> { return before.last(); };
  return variables.in_session(std::move(session));
}

Result<Pipeline> parse_pipeline(const std::string& path, const std::string& shown, const std::string& text,
                                const FileContext& project) {
  const std::string name = std::filesystem::path(path).stem();
  const auto timing = std::make_shared<Timing>(project.timing);
  Pipeline pipeline{.name = name, .file = path, .lake = project.lake, .prefix = path_safe(name), .timing = timing};
  const Setting file = TG_TRY(Setting::parse(text, shown, project.variables.in_no_session()));
  const Section keys = TG_TRY(file.section());
  const bool is_of_pipe =
      keys.find("destination") != nullptr && keys.find("target") == nullptr && keys.find("tables") == nullptr;
  timing->uses_session = Variables::uses_session(text) || has_window(keys);
  if (const Result<void> read =
          (is_of_pipe ? parse_pipe_schedule : parse_pipeline_schedule)(keys.find("schedule"), *timing);
      !read) {
    if (!is_of_pipe) return std::unexpected(read.error());
    pipeline.warnings.push_back(read.error().message + ", so it has no schedule");  // Pipe itself would run it.
  }
  const Setting in_session = file.under(project.variables_for(*timing));
  TG_TRY(is_of_pipe ? parse_pipe_file(in_session, project.folder, pipeline)
                    : parse_own_file(in_session, project.folder, pipeline));
  if (pipeline.reader != Reader::database &&
      std::erase_if(timing->schedules, [](const Schedule& one) { return one.kind == Schedule::Kind::verify; }) > 0)
    pipeline.warnings.push_back(keys.find("schedule")->origin() +
                                ": `verify_cron` has no effect: only a database can be verified");
  return pipeline;
}

}  // namespace tidegate
