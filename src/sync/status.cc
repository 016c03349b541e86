#include "sync/status.h"

#include <fmt/format.h>

#include <algorithm>

#include "run/record.h"
#include "sources/window.h"
#include "sync/log_run.h"
#include "sync/state.h"

namespace tidegate {
namespace {

// How many runs to look back for a table that has not succeeded, beyond those that `max_age` covers.
constexpr int most_runs_searched = 200;

std::optional<Micros> last_change(const iceberg::TableMetadata& metadata) {
  const iceberg::Snapshot* snapshot = metadata.current_snapshot();
  for (size_t steps = metadata.snapshots().size(); snapshot != nullptr && steps > 0; --steps) {
    if (snapshot->operation() != "replace") return snapshot->made_at;
    snapshot = metadata.snapshot(snapshot->parent_id.value_or(0));
  }
  return std::nullopt;
}

Result<void> read_bookmark(const Target& target, const PipelineTable& spec, TableStatus& status) {
  Table table = TG_TRY(target.open_table(spec.name));
  TG_TRY(table.manifests());
  TG_TRY(table.presume_state());
  if (table.state_is_presumed())
    status.notes.emplace_back("another engine has rewritten it, so the next run reads every row");
  const auto bookmark = TG_TRY(Bookmark::of(table));
  if (!bookmark && table.exists()) {
    return fail("another engine has made it or changed its rows", reload_hint(target.pipeline(), spec));
  }
  if (!bookmark) return {};
  status.rows = table.state()->rows;
  status.changed_at = last_change(table.metadata());
  if (spec.source.method_is_open) status.method = name_of(bookmark->method);
  status.bookmark = TG_TRY(bookmark->describe());
  status.state = TG_TRY(state_entry(*bookmark));
  if (!bookmark->reset) status.position = bookmark->position;
  if (bookmark->log_position()) status.log_position = bookmark->position;
  if (bookmark->reset) status.notes.emplace_back("its bookmark was reset, so the next run loads it afresh");
  std::ranges::move(TG_TRY(bookmark->notes()), std::back_inserter(status.notes));
  return {};
}

using OnProblem = std::function<void(const std::string&, const Error&)>;

// `specs` are those of the status's tables.
Result<void> read_log(const Target& target, const std::vector<PipelineTable>& specs, const OnProblem& problem,
                      PipelineStatus& status) {
  std::vector<size_t> following;
  std::vector<Json> positions;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (status.tables[i].log_position.is_null()) continue;
    following.push_back(i);
    positions.push_back(status.tables[i].log_position);
  }
  // A slot holds the log back even if no table has a position on it.
  const auto is_logged = [](const PipelineTable& spec) { return spec.source.method == Method::log_based; };
  if (target.pipeline().reader != Reader::database) return {};
  if (positions.empty() && std::ranges::none_of(specs, is_logged)) return {};
  const std::unique_ptr<Source> source = TG_TRY(target.open_source());
  if (source->log() == nullptr) return {};
  status.log = TG_TRY(catching([&] { return source->log()->health(positions); }));
  for (size_t i = 0; i < following.size(); ++i) {
    const PipelineTable& spec = specs[following[i]];
    auto& lag = status.log->lag_bytes[i];
    status.tables[following[i]].lag_bytes = lag.value_or(std::nullopt);
    if (lag) continue;
    offer_copy(target.pipeline(), spec, lag.error());
    problem(status.name + "." + spec.name, lag.error());
  }
  return {};
}

// Not a run of only some of the due partitions, nor one of an older window than the table has.
bool brings_up_to_date(const RunRecord& run, const TableRecord& record, const TableStatus& table, Reader reader) {
  if (record.error || record.partitions.contains("still_due")) return false;
  if (table.method != name_of(Method::window) || !run.session) return true;
  const Result<Coverage> covered = Coverage::from_json(table.position);
  const Micros reach = reader == Reader::api ? one_day - 1 : 0;  // One that is asked by date gives the whole day.
  return !covered || covered->spans.empty() || *run.session + reach >= covered->spans.back().to;
}

// A signal is how `--follow` ends, so what it cuts short has not gone wrong.
bool is_end_of_following(const RunRecord& run, const std::optional<Error>& error) {
  return run.follows && error && error->kind == ErrorKind::interrupted;
}

Result<void> read_runs(const Target& target, Micros fresh_since, PipelineStatus& status) {
  int searched = 0;
  const auto visit = [&](const RunRecord& run) {
    for (const TableRecord& record : run.tables) {
      auto table = std::ranges::find(status.tables, record.name, &TableStatus::name);
      // A pipeline that lists no tables may have one that has only ever failed.
      if (table == status.tables.end() && !status.last_run && target.pipeline().tables.empty()) {
        table = status.tables.insert(table, {.name = record.name, .method = record.method});
      }
      if (table == status.tables.end()) continue;
      if (!table->last && !is_end_of_following(run, record.error)) table->last = record;
      if (!table->succeeded_at && brings_up_to_date(run, record, *table, target.pipeline().reader))
        table->succeeded_at = run.started_at;
    }
    if (!status.last_run) status.last_run = run;
    const bool found_all =
        std::ranges::all_of(status.tables, [](const auto& table) { return table.succeeded_at.has_value(); });
    return !found_all && (++searched < most_runs_searched || run.started_at >= fresh_since);
  };
  return target.log().read(visit, status.warnings);
}

}  // namespace

Result<PipelineStatus> read_status(const Pipeline& pipeline, std::optional<Micros> max_age, bool asks_source) {
  const Target target = TG_TRY(Target::open(pipeline));
  PipelineStatus status{.name = pipeline.name, .is_model = pipeline.reader == Reader::model};
  const auto title_of = [&](const std::string& table) { return status.is_model ? table : pipeline.name + "." + table; };
  const auto problem = [&](const std::string& what, const Error& error) {
    const Error named{error.kind, printable(what) + ": " + error.message, error.hint};
    if (!std::ranges::contains(status.problems, named.message, &Error::message)) status.problems.push_back(named);
  };
  const std::vector<PipelineTable> specs = TG_TRY(target.known_tables());
  for (const PipelineTable& spec : specs) {
    status.tables.push_back(
        {.name = spec.name, .method = std::string(status.is_model ? model_method : name_of(spec.source.method))});
    const Result<void> read = read_bookmark(target, spec, status.tables.back());
    if (!read) problem(title_of(spec.name), read.error());
  }
  if (const Result<void> asked = asks_source ? read_log(target, specs, problem, status) : Result<void>(); !asked) {
    status.warnings.push_back(
        fmt::format("{}: the lag of its log is not known: {}", pipeline.name, asked.error().message));
  }
  const Micros time = now();
  TG_TRY(read_runs(target, time - max_age.value_or(0), status));

  if (const auto& run = status.last_run; run && run->error && !is_end_of_following(*run, run->error))
    problem(pipeline.name, *run->error);
  const std::string stale_hint =
      fmt::format("see `tidegate logs {}`, and whether its runs are being started", pipeline.name);
  if (max_age && status.tables.empty())
    problem(pipeline.name, {.message = "it has loaded nothing", .hint = stale_hint});
  for (const TableStatus& table : status.tables) {
    const std::string title = title_of(table.name);
    if (table.last && table.last->error) problem(title, *table.last->error);
    if (!max_age || (table.succeeded_at && time - *table.succeeded_at <= *max_age)) continue;
    const std::string since = table.succeeded_at
                                  ? fmt::format("was {} ago", format_duration(time - *table.succeeded_at))
                                  : "is not on record";
    problem(title, {.message = "stale: its last successful run " + since, .hint = stale_hint});
  }
  return status;
}

Json PipelineStatus::to_json() const {
  Json list = Json::array();
  for (const TableStatus& table : tables) {
    list.push_back({{"name", table.name},
                    {"method", table.method},
                    {"bookmark", table.bookmark},
                    {"state", table.state},
                    {"total_rows", value_or_null(table.rows)},
                    {"changed_at", instant_or_null(table.changed_at)},
                    {"last_success_at", instant_or_null(table.succeeded_at)},
                    {"last_result", table.last ? table.last->to_json() : Json()},
                    {"lag_bytes", value_or_null(table.lag_bytes)},
                    {"notes", table.notes}});
  }
  Json run = last_run ? last_run->to_json() : Json();
  if (last_run) run.erase("tables");
  Json messages = Json::array();
  for (const Error& error : problems) messages.push_back(error_to_json(error));
  const Json source_log =
      log ? Json{{"name", log->name}, {"end", log->end}, {"held_bytes", value_or_null(log->held_bytes)}} : Json();
  Json json = is_workflow ? Json{{"workflow", name}, {"last_session", last_session}}
                          : Json{{"pipeline", name}, {"last_run", run}, {"log", source_log}, {"tables", list}};
  json["next_run"] = next_runs.empty() ? Json() : Json(format_instant(next_runs[0].due_at));
  json["schedules"] = Json::array();
  for (const NextRun& next : next_runs) {
    json["schedules"].push_back({{"kind", next.kind},
                                 {"schedule", next.schedule},
                                 {"timezone", next.zone},
                                 {"next_session_time", format_instant(next.session)},
                                 {"next_run", format_instant(next.due_at)}});
  }
  json["running_in"] = running_in.empty() ? Json() : Json(running_in);
  json["problems"] = messages;
  return json;
}

}  // namespace tidegate
