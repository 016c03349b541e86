#include "sync/query.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "sql/confinement.h"
#include "sql/table_view.h"
#include "sync/target.h"

namespace tidegate {
namespace {

struct Candidate {
  Target target;
  std::string name;

  bool is_model() const { return target.pipeline().reader == Reader::model; }
  std::string title() const { return is_model() ? name : target.pipeline().name + "." + name; }
};

// Errs towards yes. It only spares a query the opening of tables that it cannot mean.
bool may_name(const std::string& lower_sql, const std::string& name) {
  const std::string word = lower(name.substr(0, name.find('"')));
  const auto is_letter = [&](size_t i) {
    return i < lower_sql.size() && (std::isalnum(static_cast<unsigned char>(lower_sql[i])) != 0 || lower_sql[i] == '_');
  };
  for (size_t at = lower_sql.find(word); at != std::string::npos; at = lower_sql.find(word, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
  }
  return false;
}

void warn_of_twins(const Candidate& candidate, const arrow::Schema& columns, Names& warnings) {
  std::map<std::string, std::string> seen;
  for (const auto& field : columns.fields()) {
    const auto [first, added] = seen.emplace(lower(field->name()), field->name());
    if (added) continue;
    warnings.push_back(
        fmt::format("{}: case does not count in SQL, so {} means the column {}; DESCRIBE shows its own name",
                    printable(candidate.title()), quote(field->name()), quote(first->second)));
  }
}

Result<void> create_views(SqlEngine& engine, const Candidate& candidate, bool is_unique, const QueryOptions& options,
                          Names& warnings) {
  Table table = TG_TRY(candidate.target.open_table(candidate.name));
  const std::string& pipeline = candidate.target.pipeline().name;
  if (!table.exists())
    return fail("it has not been loaded yet", fmt::format("load it with `tidegate run {}`", pipeline));
  if (!options.is_confined) TG_TRY(publish_for_reading(table));
  if (options.as_of) table = TG_TRY(table.as_of(*options.as_of));
  warn_of_twins(candidate, *table.metadata().schema(), warnings);
  const std::string schema = "memory." + enclose(candidate.is_model() ? "main" : pipeline, '"');
  const std::string name = enclose(candidate.name, '"');
  TG_TRY(engine.execute("CREATE SCHEMA IF NOT EXISTS " + schema));
  TG_TRY(engine.execute(
      fmt::format("CREATE VIEW {}.{} AS {}", schema, name, TG_TRY(select_rows(engine, table, options.history)))));
  if (!is_unique || candidate.is_model()) return {};
  return engine.execute(fmt::format("CREATE VIEW IF NOT EXISTS memory.main.{1} AS FROM {0}.{1}", schema, name));
}

}  // namespace

Result<QueryResult> query_project(const Project& project, const std::string& sql, const QueryOptions& options) {
  Names warnings;
  std::vector<Candidate> all;
  std::vector<Error> unlisted;  // Why the tables of some pipelines are not known.
  for (const Project::Entry& entry : project.entries()) {
    if (!entry.pipeline) {
      warnings.push_back(fmt::format("pipeline {} is left out: {}", entry.name, entry.pipeline.error().message));
      continue;
    }
    const Target target = TG_TRY(Target::open(*entry.pipeline));
    const auto tables = target.known_tables();
    if (!tables) {
      unlisted.push_back(tables.error());
      warnings.push_back(fmt::format("pipeline {} is left out: {}", entry.name, tables.error().message));
    }
    for (const PipelineTable& table : tables.value_or(std::vector<PipelineTable>()))
      all.push_back({target, table.name});
  }
  for (const ModelEntry& entry : project.models()) all.push_back({TG_TRY(Target::open(entry.home)), entry.name()});

  const std::string lower_sql = lower(sql);
  const bool lists_tables = std::ranges::any_of(Names{"show", "information_schema", "duckdb_views", "duckdb_columns"},
                                                [&](const std::string& word) { return may_name(lower_sql, word); });

  SqlEngine engine = TG_TRY(SqlEngine::open(options.timezone.empty() ? project.timezone() : options.timezone));
  std::optional<Confinement> confinement;
  if (options.is_confined) confinement = TG_TRY(Confinement::begin(engine));
  Names titles;
  Names ambiguous;
  std::vector<Error> unavailable;
  for (const Candidate& candidate : all) {
    titles.push_back(candidate.title());
    if (!lists_tables && !may_name(lower_sql, candidate.name)) continue;
    const bool is_unique =
        std::ranges::count(all, lower(candidate.name), [](const auto& c) { return lower(c.name); }) == 1;
    if (!is_unique && !candidate.is_model()) ambiguous.push_back(candidate.title());
    const auto made =
        within(printable(candidate.title()), create_views(engine, candidate, is_unique, options, warnings));
    if (!made) unavailable.push_back(made.error());
  }

  unavailable.insert(unavailable.end(), unlisted.begin(), unlisted.end());

  Result<SqlRows> rows = confinement ? confinement->query(sql) : engine.query(sql);
  if (rows) return QueryResult{*std::move(rows), std::move(warnings)};
  // The SQL may only have seemed to name a table that is unavailable, so that counts only once it has failed.
  Error error = rows.error();
  if (error.kind == ErrorKind::not_found && !unavailable.empty()) return std::unexpected(unavailable[0]);
  if (error.kind == ErrorKind::not_found) {
    error.kind = ErrorKind::config;
    error.message.resize(
        std::min(error.message.find('\n'), error.message.size()));  // Its guess is among its own tables.
    error.hint =
        !warnings.empty()    ? warnings[0]
        : !ambiguous.empty() ? listing("name the pipeline too:", ambiguous)
        : titles.empty()
            ? "this project has no table yet: run a pipeline; after `sync`, `tidegate init URL --lake LAKE` makes one"
            : listing("the tables are", titles);
  }
  return std::unexpected(std::move(error));
}

}  // namespace tidegate
