#include "project/model_keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/secrets.h"
#include "project/timing.h"
#include "sql/sql_text.h"

namespace tidegate {
namespace {

using Source = PartitionRules::Source;

// Rill's keys that we do not serve.
struct Unserved {
  Names harmless;  // The rows are the same without them.
  Names harmful;
};

Result<Names> parse_table_name(const Setting& setting) {
  // Rill's `refs` may say the kind too.
  const std::string text =
      setting.is_section() ? TG_TRY(TG_TRY(setting.section()).text("name")) : TG_TRY(setting.text());
  const auto name = TableName::parse(text);
  if (!name) return setting.wrong(quote(text) + " is not a table's name", "write pipeline.table, or a model's name");
  return name->schema.empty() ? Names{lower(name->table)} : Names{lower(name->schema), lower(name->table)};
}

Result<std::vector<Names>> parse_table_names(const Setting& setting) {
  std::vector<Names> tables;
  for (const Setting& item : setting.is_list() ? TG_TRY(setting.items()) : std::vector{setting})
    tables.push_back(TG_TRY(parse_table_name(item)));
  return tables;
}

// The columns, if `sql` is no more than a list of them.
Names plain_columns(std::string_view sql) {
  Names columns;
  const std::vector<SqlToken> tokens = sql_tokens(sql);
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (i % 2 == 0 ? !tokens[i].is_identifier() : !tokens[i].is(",")) return {};
    if (i % 2 == 0) columns.push_back(tokens[i].value);
  }
  return columns;
}

class ModelParser {
 public:
  ModelParser(const FileContext& project, const ModelEntry& entry, const ModelSource& source)
      : files_(entry.files),
        source_(source),
        keys_(source.keys.flat()),
        model_{.home = entry.home, .folder = project.folder, .timezone = project.timing.zone} {
    constants_["environment"] = source.environment;
    constants_["self"]["name"] = entry.name();
  }

  Result<Model> parse() && {
    TG_TRY(check_keys(source_.keys,
                      {"type",
                       "kind",
                       "name",
                       "refs",
                       "connector",
                       "sql",
                       "pre_exec",
                       "post_exec",
                       "incremental",
                       "materialize",
                       "refresh",
                       "partitions",
                       "splits",
                       "partitions_watermark",
                       "splits_watermark",
                       "partitions_concurrency",
                       "splits_concurrency",
                       "state",
                       "output",
                       "change_mode",
                       "retry",
                       "timeout",
                       "tests",
                       "dev",
                       "prod",
                       "environment_overrides",
                       "vanished_partitions",
                       "ignore_changes",
                       "memory_limit",
                       "retention",
                       "description",
                       "version"},
                      {{"stage", "display_name", "title", "tags", "annotations", "create_secrets_from_connectors",
                        "defined_as_source"},
                       {"path", "uri", "glob", "duckdb", "db", "dsn", "database_url", "project_id", "extract",
                        "hive_partitioning", "format"}}));
    if (const Setting* type = either("type", "kind")) TG_TRY(type->choice({"model", "source"}));
    TG_TRY(check_connector(keys_.find("connector")));
    model_.incremental = TG_TRY(keys_.flag("incremental"));
    TG_TRY(parse_scripts());
    TG_TRY(parse_partitions());
    TG_TRY(parse_output());
    TG_TRY(parse_running());
    TG_TRY(parse_tests());
    describe();
    return std::move(model_);
  }

 private:
  const Setting* either(std::string_view key, std::string_view old) const {
    return keys_.find(key) != nullptr ? keys_.find(key) : keys_.find(old);
  }

  void warn(const Setting& setting, std::string_view text) {
    model_.home.warnings.push_back(fmt::format("{}: {}", setting.origin(), text));
  }

  Result<void> check_keys(const Layers& keys, Names served, const Unserved& unserved = {}) {
    const Section flat = keys.flat();
    TG_TRY(flat.refuse(unserved.harmful));
    for (const std::string& key : unserved.harmless) {
      if (const Setting* setting = flat.find(key)) warn(*setting, fmt::format("`{}` has no effect in tidegate", key));
    }
    for (const Names& more : {unserved.harmless, unserved.harmful})
      served.insert(served.end(), more.begin(), more.end());
    return keys.allow(served);
  }

  // The keys beneath `key`, which may not be a single value.
  Result<Section> section(const std::string& key, const Names& served, const Unserved& unserved = {}) {
    TG_TRY(keys_.section(key));
    const Layers inner = TG_TRY(source_.keys.beneath(key));
    TG_TRY(check_keys(inner, served, unserved));
    return inner.flat();
  }

  static Result<void> check_connector(const Setting* connector) {
    if (connector == nullptr || lower(TG_TRY(connector->text())) == "duckdb") return {};
    return connector->wrong(
        fmt::format("the connector {} is not supported: models run in DuckDB", quote(TG_TRY(connector->text()))),
        "load its tables with a pipeline, and read those; a bucket's files need no connector");
  }

  Result<Template> script(const Setting* setting) const {
    if (setting == nullptr) return Template();
    const std::string text = TG_TRY(setting->written());
    // A block starts on the line below its key.
    return Template::parse(text, {setting->file(), setting->line() + (text.contains('\n') ? 1 : 0)}, source_.variables,
                           constants_);
  }

  Result<void> parse_scripts() {
    const Setting* sql = keys_.find("sql");
    if (sql != nullptr && !files_.sql.empty())
      return sql->wrong("the SQL is both here and in " + files_.sql, "keep one");
    model_.sql = files_.sql.empty() ? TG_TRY(script(sql))
                                    : TG_TRY(Template::parse(source_.sql, {files_.sql}, source_.variables, constants_));
    if (sql_tokens(model_.sql.outline()).empty())
      return fail(ErrorKind::config, model_.home.file + ":1: the model has no SQL",
                  "write a SELECT under `sql`, or in a .sql file of the same name");
    model_.pre_exec = TG_TRY(script(keys_.find("pre_exec")));
    model_.post_exec = TG_TRY(script(keys_.find("post_exec")));
    const Section state = TG_TRY(section("state", {"sql", "connector"}, {.harmful = {"metrics_sql", "api", "glob"}}));
    TG_TRY(check_connector(state.find("connector")));
    model_.state = TG_TRY(script(state.find("sql")));
    if (const Setting* refs = keys_.find("refs")) model_.refs = TG_TRY(parse_table_names(*refs));
    return {};
  }

  // A new session is not a new definition.
  static Result<std::string> as_defined(const Setting* setting) {
    if (setting == nullptr) return "";
    return Variables::uses_session(TG_TRY(setting->written())) ? setting->written() : setting->text();
  }

  Result<void> parse_glob(const Setting& glob, const Layers& outer) {
    PartitionRules& rules = model_.partitions;
    const Layers inner = TG_TRY(outer.beneath("glob"));
    TG_TRY(check_keys(inner, {"path", "connector", "partition", "rollup_files", "start", "end"},
                      {{"last"}, {"transform_sql"}}));
    const Section keys = inner.flat();
    const Setting* path = glob.is_section() ? keys.find("path") : &glob;
    if (path == nullptr)
      return glob.wrong("the glob has no path", "add one, as in `path: s3://bucket/events/*/*.parquet`");
    rules.text = TG_TRY(script(path));
    rules.lists_files = TG_TRY(keys.flag("rollup_files"));
    rules.start = TG_TRY(keys.text("start"));
    rules.end = TG_TRY(keys.text("end"));
    start_ = TG_TRY(as_defined(keys.find("start")));
    end_ = TG_TRY(as_defined(keys.find("end")));
    const Setting* grouping = keys.find("partition");
    const std::string word = grouping != nullptr ? TG_TRY(grouping->choice({"file", "directory", "hive"})) : "file";
    rules.grouping = word == "file"   ? PartitionRules::Grouping::file
                     : word == "hive" ? PartitionRules::Grouping::hive
                                      : PartitionRules::Grouping::directory;
    const Setting* connector = keys.find("connector");
    if (connector != nullptr &&
        !std::ranges::contains(Names{"s3", "gcs", "azure", "local_file"}, TG_TRY(connector->text())))
      warn(*connector, "`connector` has no effect in tidegate: a bucket is reached with its cloud's usual variables");
    return {};
  }

  Result<void> parse_followed_table(const Setting& table, const Setting* by) {
    PartitionRules& rules = model_.partitions;
    rules.table = TG_TRY(parse_table_name(table));
    if (by != nullptr && by->is_section()) {
      const Section fields = TG_TRY(by->section());
      for (const Setting& field : fields.members()) rules.by.emplace_back(field.key(), TG_TRY(field.text()));
    } else if (by != nullptr) {
      for (const std::string& column : TG_TRY(by->names())) rules.by.emplace_back(column, enclose(column, '"'));
    }
    if (!rules.by.empty()) return {};
    return table.wrong("partitions.table needs `by`", R"x(add one, as in `by: {day: "CAST(created_at AS DATE)"}`)x");
  }

  Result<void> parse_partitions() {
    PartitionRules& rules = model_.partitions;
    const Setting* partitions = either("partitions", "splits");
    if (partitions == nullptr) return {};
    rules.origin = partitions->origin();
    const Section keys = TG_TRY(section(partitions->key(), {"glob", "sql", "table", "by", "connector"},
                                        {.harmful = {"metrics_sql", "api", "union", "args"}}));
    const Setting* glob = keys.find("glob");
    const Setting* sql = keys.find("sql");
    const Setting* table = keys.find("table");
    if (std::ranges::count(std::array{glob, sql, table}, nullptr) != 2 ||
        (table == nullptr && keys.find("by") != nullptr))
      return partitions->wrong("partitions needs one of `glob`, `sql`, and `table` with `by`", "keep one");
    rules.source = glob != nullptr ? Source::glob : sql != nullptr ? Source::sql : Source::table;
    if (glob != nullptr) TG_TRY(parse_glob(*glob, TG_TRY(source_.keys.beneath(partitions->key()))));
    if (glob == nullptr) TG_TRY(check_connector(keys.find("connector")));
    if (sql != nullptr) rules.text = TG_TRY(script(sql));
    if (table != nullptr) TG_TRY(parse_followed_table(*table, keys.find("by")));

    if (const Setting* watermark = either("partitions_watermark", "splits_watermark")) {
      const std::string field = TG_TRY(watermark->text());
      if (sql != nullptr) rules.watermark = field;
      if (sql == nullptr && field != "updated_on")
        warn(*watermark, "`partitions_watermark` has no effect here: every change is noticed");
    }
    // Hooks often attach or create what all connections share.
    rules.concurrency = model_.pre_exec.is_empty() && model_.post_exec.is_empty() ? 0 : 1;
    if (const Setting* count = either("partitions_concurrency", "splits_concurrency"))
      rules.concurrency = static_cast<int>(TG_TRY(count->count(0, 256)));
    const Setting* vanished = keys_.find("vanished_partitions");
    rules.drops_vanished = vanished != nullptr && TG_TRY(vanished->choice({"keep", "drop"})) == "drop";
    if (rules.drops_vanished && rules.text.depends_on_earlier_runs())
      return vanished->wrong("an incremental run lists only some partitions, so the others would be dropped",
                             "list them all, or remove `vanished_partitions`");
    return {};
  }

  Result<void> parse_strategy(const Section& output) {
    const Setting* strategy = output.find("incremental_strategy");
    const Setting* key = output.find("unique_key");
    const Setting* by = output.find("partition_by");
    const std::string word = strategy != nullptr ? TG_TRY(strategy->choice({"append", "merge", "partition_overwrite"}))
                             : key != nullptr    ? "merge"
                                                 : "";
    if (word == "merge") {
      model_.strategy = Model::Strategy::merge;
      if (key != nullptr) model_.key = TG_TRY(key->names());
      if (model_.key.empty())
        return (key != nullptr ? key : strategy)
            ->wrong("merge needs a unique_key", "add one, as in `unique_key: [id]`");
    } else if (word == "partition_overwrite" && by != nullptr && TG_TRY(by->text()) != "__rill_partition") {
      model_.strategy = Model::Strategy::overwrite;
      model_.key = plain_columns(TG_TRY(by->text()));
      if (model_.key.empty()) model_.overwrite_by = TG_TRY(by->text());
      if (model_.key.empty()) model_.key = {overwrite_column};
    } else if (word == "partition_overwrite" && !model_.is_partitioned()) {
      return strategy->wrong("partition_overwrite needs a partition_by", "add one, as in `partition_by: day`");
    } else if (word == "append" || !model_.is_partitioned()) {
      model_.strategy = Model::Strategy::append;
    }
    if (key != nullptr && word != "merge") warn(*key, "`unique_key` has no effect unless the strategy is merge");
    if (by != nullptr && word != "partition_overwrite")
      warn(*by, "`partition_by` has no effect unless the strategy is partition_overwrite");
    return {};
  }

  Result<void> parse_output() {
    if (const Setting* output = keys_.find("output"); output != nullptr && !output->is_section())
      TG_TRY(check_connector(output));
    const Layers inner = TG_TRY(source_.keys.beneath("output"));
    TG_TRY(check_keys(
        inner, {"connector", "materialize", "incremental_strategy", "unique_key", "partition_by", "on_schema_change"},
        {{"table", "order_by", "primary_key", "sample_by", "table_settings", "query_settings", "distributed_settings",
          "distributed_sharding_key"},
         {"columns", "engine", "engine_full", "ttl", "type", "path", "format", "pre_exec", "post_exec"}}));
    const Section output = inner.flat();
    TG_TRY(check_connector(output.find("connector")));
    for (const Setting* materialize : {keys_.find("materialize"), output.find("materialize")}) {
      if (materialize != nullptr && !TG_TRY(materialize->flag()))
        warn(*materialize, "`materialize: false` has no effect in tidegate: a model is a table");
    }
    if (const Setting* other = output.find("on_schema_change")) {
      const std::string word = TG_TRY(other->choice({"fail", "ignore", "append_new_columns"}));
      model_.on_other_columns = word == "fail"     ? Model::OnOtherColumns::fail
                                : word == "ignore" ? Model::OnOtherColumns::ignore
                                                   : Model::OnOtherColumns::add;
    }
    TG_TRY(model_.home.tables[0].keeping.read(keys_));
    return parse_strategy(output);
  }

  Result<void> parse_running() {
    const Section refresh = TG_TRY(section("refresh", with_schedule_keys({"cron", "every", "time_zone", "timezone",
                                                                          "disable", "run_in_dev", "ref_update"})));
    if (const Setting* follows = refresh.find("ref_update"); follows != nullptr && TG_TRY(follows->flag()))
      warn(*follows, "`ref_update` has no effect in tidegate: a workflow runs a model after what it reads");
    if (const Setting* mode = keys_.find("change_mode")) {
      const std::string word = TG_TRY(mode->choice({"reset", "manual", "patch"}));
      if (word == "patch" && !model_.incremental)
        return mode->wrong("only an incremental model can be patched", "set `incremental: true`");
      model_.on_change = word == "reset"    ? Model::OnChange::reset
                         : word == "manual" ? Model::OnChange::manual
                                            : Model::OnChange::patch;
    }
    if (const Setting* ignored = keys_.find("ignore_changes")) {
      const Result<bool> all = ignored->flag();
      model_.ignores_all_inputs = all.value_or(false);
      if (!all) model_.ignored_inputs = TG_TRY(parse_table_names(*ignored));
    }
    if (const Setting* timeout = keys_.find("timeout")) {
      if (const Micros length = TG_TRY(parse_length(*timeout)); length > 0) model_.timeout = length;
    }
    model_.memory_limit = TG_TRY(keys_.text("memory_limit"));
    const Section retry = TG_TRY(section("retry", {"attempts", "delay", "exponential_backoff", "if_error_matches"}));
    if (const Setting* attempts = retry.find("attempts")) model_.retry.attempts = TG_TRY(attempts->count(0, 100));
    if (const Setting* delay = retry.find("delay")) model_.retry.delay = TG_TRY(parse_length(*delay));
    if (const Setting* doubles = retry.find("exponential_backoff")) model_.retry.doubles = TG_TRY(doubles->flag());
    if (const Setting* patterns = retry.find("if_error_matches")) model_.retry.patterns = TG_TRY(patterns->names());
    return {};
  }

  Result<void> parse_tests() {
    const Setting* tests = keys_.find("tests");
    if (tests == nullptr) return {};
    for (const Setting& item : TG_TRY(tests->items())) {
      const Section keys = TG_TRY(item.section({"name", "assert", "sql"}));
      const Setting* assertion = keys.find("assert");
      if ((assertion != nullptr) == (keys.find("sql") != nullptr))
        return item.wrong("a test needs one of `assert` and `sql`", "keep one");
      std::string name = TG_TRY(keys.text("name", item.origin()));
      auto sql = TG_TRY(script(assertion != nullptr ? assertion : keys.find("sql")));
      model_.tests.push_back({.name = std::move(name), .sql = std::move(sql), .is_assertion = assertion != nullptr});
    }
    return {};
  }

  // These digests are stored. Comments and spacing do not count.
  void describe() {
    const PartitionRules& rules = model_.partitions;
    Json parts = Json::array({static_cast<int>(rules.source), rules.table, rules.by});
    model_.shape = digest(compact_json(parts) + (rules.source == Source::table ? model_.timezone : ""));
    parts.push_back(Json::array({model_.incremental, model_.timezone, source_.environment,
                                 static_cast<int>(model_.strategy), model_.key, model_.overwrite_by, rules.watermark,
                                 static_cast<int>(rules.grouping), rules.lists_files, start_, end_}));
    Json variables = Json::array();
    for (const Template* one : std::initializer_list<const Template*>{&model_.sql, &model_.pre_exec, &model_.post_exec,
                                                                      &model_.state, &rules.text}) {
      const std::string& text = one->text();
      // Neither a glob nor a template can be split into SQL's tokens.
      const bool is_plain_sql = !text.contains("{{") && (one != &rules.text || rules.source != Source::glob);
      Names words{is_plain_sql ? "" : std::string(trim(text))};
      for (const SqlToken& token : sql_tokens(is_plain_sql ? text : ""))
        words.push_back(text.substr(token.start, token.end - token.start));
      parts.push_back(words);
      variables.push_back(one->variables());
    }
    parts.push_back(variables);
    model_.definition = digest(compact_json(parts));
    for (const Model::Test& test : model_.tests) variables.push_back(test.sql.variables());
    Names secrets;
    collect_secrets(variables, secrets);
    // DuckDB's messages may repeat one as it was escaped.
    for (const std::string& secret : secrets) {
      for (const std::string_view marks : {"'\\", "'", "\"", ""}) model_.secrets.push_back(doubled(secret, marks));
    }
  }

  const ModelFiles& files_;
  const ModelSource& source_;
  Section keys_;
  Json constants_;
  std::string start_, end_;  // Of its glob, as they count in its definition.
  Model model_;
};

}  // namespace

bool is_other_resource(const Layers& keys) {
  const Section flat = keys.flat();
  const std::string type = lower(flat.text("type", flat.text("kind").value_or("")).value_or(""));
  return std::ranges::contains(Names{"metrics_view", "metricsview", "dashboard", "explore", "canvas", "component",
                                     "api", "alert", "report", "theme", "connector"},
                               type);
}

Result<Model> parse_model(const FileContext& project, const ModelEntry& entry, const ModelSource& source) {
  return ModelParser(project, entry, source).parse();
}

}  // namespace tidegate
