#include "sync/run_pipeline.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "sources/source_wire.h"
#include "store/bucket_store.h"
#include "sync/api_run.h"
#include "sync/file_run.h"
#include "sync/log_run.h"
#include "sync/state.h"
#include "sync/table_run.h"
#include "sync/tap_run.h"
#include "sync/target.h"

namespace tidegate {
namespace {

// A table with few changes spends most of its time waiting for a bucket, which this many more may do at once.
constexpr int most_tables_waiting = 12;

Result<std::vector<PipelineTable>> every_table(const Pipeline& pipeline, const std::vector<TableName>& names) {
  std::vector<PipelineTable> tables;
  tables.reserve(names.size());
  for (const TableName& name : names) tables.push_back(pipeline.table_named(name));
  if (tables.empty()) return no_readable_table();
  TG_TRY(check_distinct(tables));
  return tables;
}

// The text of state.json. If there is none yet, checks that the bucket can be written; each table checks its own
// folder.
Result<std::string> reach_bucket(const Target& target, const RunOptions& options) {
  std::optional<std::string> state_file = TG_TRY(read_state_file(target));
  if (!state_file && !options.dry_run) TG_TRY(target.check_bucket());
  return std::move(state_file).value_or("");
}

// Empty if a cluster can take its tasks.
std::string why_it_stays(const Pipeline& pipeline) {
  if (!pipeline.source) return "";
  if (pipeline.reader == Reader::tap) return "a tap is one process";
  if (pipeline.reader == Reader::api && !pipeline.source->api->limits.empty())
    return "its rate limit is for all of its requests together";
  if (pipeline.reader != Reader::database || shares_snapshots(*pipeline.source)) return "";
  return "its database cannot share a snapshot with other processes";
}

bool is_logged(const PipelineTable& table) { return table.source.method == Method::log_based; }

// Those of `tables` that the pipeline did not have when it wrote `state_file`.
std::set<std::string> newcomers(const std::vector<PipelineTable>& tables, const std::string& state_file) {
  const Json state = parse_json(state_file).value_or(Json());
  std::set<std::string> names;
  for (const PipelineTable& table : tables) {
    if (state.contains("bookmarks") && !state.at("bookmarks").contains(table.name)) names.insert(table.name);
  }
  return names;
}

bool has_logged_table(const std::string& state_file) {
  const Json state = parse_json(state_file).value_or(Json());
  return state.contains("bookmarks") &&
         std::ranges::any_of(state.at("bookmarks"), [](const Json& entry) { return entry.contains("log_position"); });
}

// First those that go on from a log, and then all others. A failure of the log is returned last.
Result<void> load_tables(const DatabaseContext& context, const std::vector<PipelineTable>& tables, LogRun* log,
                         std::vector<TableReport>& reports) {
  std::vector<const PipelineTable*> logged;
  std::vector<LogRun::Copy> queried;
  for (const PipelineTable& table : tables) {
    if (is_logged(table)) logged.push_back(&table);
    if (!is_logged(table)) queried.push_back({&table});
  }
  Result<void> streamed;
  const bool releases = log != nullptr && !context.options.dry_run;
  if (log != nullptr) streamed = log->catch_up(logged, reports, queried);
  const bool copies = std::ranges::any_of(queried, [](const LogRun::Copy& copy) { return is_logged(*copy.spec); });
  // A stream that nobody answers keeps its server from shutting down.
  const bool waits_long = context.options.interval.value_or(one_day) > 10 * one_second;
  if (log != nullptr && (copies || !streamed || waits_long)) context.source.log()->rest();
  if (releases && streamed && !reports.empty()) streamed = log->release(reports);

  const size_t first = reports.size();
  reports.resize(first + queried.size());
  const int threads = context.options.threads;
  const int waiting = threads == 1 || context.target.store().is_local() ? 0 : most_tables_waiting;
  Permits permits(threads);
  TG_TRY(parallel_for(queried.size(), threads + waiting, [&](size_t i) -> Result<void> {
    reports[first + i] = TableRun(context, permits, *queried[i].spec, queried[i].why, queried[i].so_far).run();
    return {};
  }));
  std::ranges::sort(reports, {}, [&](const TableReport& report) {
    return std::ranges::find(tables, report.record.name, &PipelineTable::name);
  });
  if (releases && streamed && copies && interrupting_signal() == 0) streamed = log->release(reports);
  return streamed;
}

std::string failures_of(const RunRecord& record) {
  std::string text = record.error ? record.error->message : "";
  for (const TableRecord& table : record.tables) text += table.error ? table.name + table.error->message : "";
  return text;
}

}  // namespace

struct PipelineRunner::Kept {
  Target target;
  std::unique_ptr<Source> source;
  std::unique_ptr<ApiClient> api;
  LogRun::Coasting coasting;
  std::set<std::string> loaded;          // The `full` tables that have had their turn.
  std::map<std::string, Micros> due_at;  // Tables are left out until then.
  std::optional<Micros> recorded_at;
  std::string recorded_failures;
};

PipelineRunner::PipelineRunner(const Pipeline& pipeline, RunOptions options, Observer& observer)
    : pipeline_(pipeline), options_(std::move(options)), observer_(observer) {}

PipelineRunner::~PipelineRunner() = default;

// Of the run as a whole, and so under its first table.
void PipelineRunner::warn(std::vector<TableReport>& reports, const std::string& text) {
  reports[0].record.warnings.push_back(text);
  observer_.warn(pipeline_.name, text);
}

void PipelineRunner::keep_due(std::vector<PipelineTable>& tables) {
  std::erase_if(tables, [&](const PipelineTable& table) { return kept_->loaded.contains(table.name); });
  left_some_out_ =
      std::erase_if(tables, [&](const PipelineTable& table) { return steady_now() < kept_->due_at[table.name]; }) > 0;
}

Result<void> PipelineRunner::load_database(const RunContext& run, std::vector<PipelineTable> tables,
                                           const std::string& state_file, std::vector<TableReport>& reports) {
  const bool connects = !kept_->source;
  if (connects) kept_->source = TG_TRY(run.target.open_source());
  Source& source = *kept_->source;
  std::vector<PipelineTable> logged = pipeline_.tables;
  if (tables.empty()) {
    logged = TG_TRY(every_table(pipeline_, TG_TRY(source.list_tables())));
    tables = TG_TRY(choose_tables(pipeline_, logged, options_.tables));
  }
  std::erase_if(logged, std::not_fn(is_logged));
  keep_due(tables);
  if (!logged.empty() && source.log() == nullptr) return no_change_log(logged[0]);

  const DatabaseContext context{run, source, options_.cluster != nullptr};
  std::optional<LogRun> log;
  if (std::ranges::any_of(tables, is_logged)) {
    log.emplace(context, logged, newcomers(logged, state_file), options_.interval ? &kept_->coasting : nullptr);
  }
  TG_TRY(load_tables(context, tables, log ? &*log : nullptr, reports));
  const bool has_failures =
      std::ranges::any_of(reports, [](const TableReport& report) { return report.record.error.has_value(); });
  const bool tidies =
      log ? connects || has_failures : connects && source.log() != nullptr && has_logged_table(state_file);
  if (!tidies || reports.empty() || options_.dry_run || interrupting_signal() != 0) return {};
  std::vector<TableName> names;
  names.reserve(logged.size());
  for (const PipelineTable& table : logged) names.push_back(table.source.name);
  const Result<Names> tidied = source.log()->keep_only(names);
  for (const std::string& text : tidied ? *tidied : Names{tidied.error().message + "; " + tidied.error().hint})
    warn(reports, text);
  return {};
}

Result<void> PipelineRunner::load_folder(const RunContext& context, std::vector<PipelineTable> tables,
                                         std::vector<TableReport>& reports) {
  const Store& lake = context.target.store();
  Names own{lake.uri(""), lake.uri(pipeline_.prefix)};
  for (const PipelineTable& table : pipeline_.tables) own.push_back(lake.uri(pipeline_.table_path(table.name)));
  const Folder folder = TG_TRY(Folder::open(TG_TRY(pipeline_.source), own));
  if (tables.empty()) {
    tables =
        TG_TRY(choose_tables(pipeline_, TG_TRY(every_table(pipeline_, TG_TRY(folder.list_tables()))), options_.tables));
  }
  keep_due(tables);
  reports.resize(tables.size());
  return parallel_for(tables.size(), options_.threads, [&](size_t i) -> Result<void> {
    reports[i] = load_files(context, folder, tables[i]);
    return {};
  });
}

Result<void> PipelineRunner::load_api(const RunContext& context, std::vector<PipelineTable> tables,
                                      std::vector<TableReport>& reports) {
  if (!kept_->api) kept_->api = std::make_unique<ApiClient>(TG_TRY(pipeline_.source).api);
  keep_due(tables);
  reports.resize(tables.size());
  return parallel_for(tables.size(), options_.threads, [&](size_t i) -> Result<void> {
    reports[i] = load_endpoint(context, *kept_->api, tables[i]);
    return {};
  });
}

// `tables` are those that were chosen, or none if the source has to list them.
Result<void> PipelineRunner::run_tables(std::vector<PipelineTable> tables, const std::string& state_file,
                                        RunRecord& record) {
  const Target& target = kept_->target;
  if (!kept_->source) TG_TRY(target.check_catalog());
  LocalExecutor executor(options_.threads);
  const RunContext context{target, options_, executor, observer_};
  std::vector<TableReport> reports;
  Result<void> loaded = pipeline_.reader == Reader::tap   ? load_tap(context, reports)
                        : pipeline_.reader == Reader::api ? load_api(context, std::move(tables), reports)
                        : pipeline_.reader == Reader::files
                            ? load_folder(context, std::move(tables), reports)
                            : load_database(context, std::move(tables), state_file, reports);
  if (std::ranges::any_of(reports, &TableReport::swept)) {
    const Result<int64_t> trimmed = target.log().trim();
    if (!trimmed) warn(reports, "old run records were left behind: " + trimmed.error().message);
  }

  std::map<std::string, Json> reached;
  for (TableReport& report : reports) {
    if (report.state) reached[report.record.name] = *report.state;
    // A table that keeps failing takes at most a tenth of the time.
    Micros& due_at = kept_->due_at[report.record.name];
    if (report.record.error && loaded) due_at = steady_now() + 10 * report.record.duration;
    if (!report.record.error && report.record.method == name_of(Method::full)) kept_->loaded.insert(report.record.name);
    record.tables.push_back(std::move(report.record));
  }
  if (!reached.empty()) TG_TRY(write_state_file(target, reached, state_file));
  return loaded;
}

bool PipelineRunner::is_worth_recording(const RunRecord& record) {
  if (options_.dry_run) return false;
  const bool has_news = std::ranges::any_of(record.tables, &TableRecord::changed);
  if (options_.interval && record.outcome() == Outcome::interrupted) return has_news;
  const bool is_due = !kept_->recorded_at || steady_now() - *kept_->recorded_at >= one_minute;
  if (!has_news && !is_due && failures_of(record) == kept_->recorded_failures) return false;
  kept_->recorded_at = steady_now();
  kept_->recorded_failures = failures_of(record);
  return true;
}

Result<RunRecord> PipelineRunner::run() {
  if (!kept_) {
    kept_ = std::make_unique<Kept>(TG_TRY(Target::open(pipeline_)));
    for (const std::string& text : pipeline_.warnings) observer_.warn(pipeline_.name, text);
    if (const std::string why = why_it_stays(pipeline_); options_.cluster != nullptr && !why.empty()) {
      observer_.warn(pipeline_.name, "it runs on this machine, since " + why);
      options_.cluster = nullptr;
    }
  }
  const Micros start = steady_now();
  const std::optional<int64_t> requests_before = requests_made(kept_->target.store());
  RunRecord record{.pipeline = pipeline_.name,
                   .started_at = now(),
                   .dry_run = options_.dry_run,
                   .follows = options_.interval.has_value(),
                   .session = options_.session};
  std::vector<PipelineTable> tables;
  if (!pipeline_.tables.empty()) tables = TG_TRY(choose_tables(pipeline_, pipeline_.tables, options_.tables));
  const Result<std::string> state_file = reach_bucket(kept_->target, options_);
  const Result<void> ran =
      state_file.and_then([&](const std::string& text) { return run_tables(std::move(tables), text, record); });
  options_.full = false;
  if (!ran) {
    kept_->source.reset();  // An open stream would keep a server from shutting down.
    if (state_file && ran.error().kind == ErrorKind::config && record.tables.empty())
      return std::unexpected(ran.error());
    record.error = ran.error();
  }
  if (!state_file) return record;  // There is nowhere to record it.
  record.duration = steady_now() - start;
  if (requests_before && !pipeline_.lake.catalog)
    record.store_requests = *requests_made(kept_->target.store()) - *requests_before;
  if (!is_worth_recording(record)) return record;
  if (const Result<void> logged = within("the run could not be recorded", kept_->target.log().add(record)); !logged) {
    if (!record.error) record.error = Error{.hint = logged.error().hint};
    record.error->message += (record.error->message.empty() ? "" : "; and ") + logged.error().message;
  }
  return record;
}

}  // namespace tidegate
