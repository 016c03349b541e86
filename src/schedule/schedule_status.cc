#include "schedule/schedule_status.h"

#include <fmt/format.h>

#include <algorithm>

#include "schedule/scheduler.h"

namespace tidegate {
namespace {

constexpr size_t sessions_searched = 20;

Result<void> add_sessions(const Runnable& runnable, const SessionLog& log, std::optional<Micros> max_age,
                          PipelineStatus& status) {
  std::vector<SessionRecord> records = TG_TRY(log.newest(sessions_searched));
  std::erase_if(records, [](const SessionRecord& record) { return record.status == SessionStatus::skipped; });
  if (!records.empty()) status.last_session = records[0].to_json();
  std::optional<Micros> succeeded_at;
  for (bool is_last = true; const SessionRecord& record : records) {
    if (record.status == SessionStatus::success)
      succeeded_at = std::max<std::optional<Micros>>(succeeded_at, record.started_at);
    if (record.status == SessionStatus::running && status.running_in.empty() && &record == records.data()) {
      status.problems.push_back(
          {.message = fmt::format("{}: the process that ran its last session has died", printable(runnable.name)),
           .hint = "a scheduler takes a scheduled one over; run any other again with --session"});
    }
    if (record.status == SessionStatus::running || record.status == SessionStatus::interrupted) continue;
    const std::string time = format_zoned(record.time, runnable.timing->zone);
    const std::string text = fmt::format("{}: session {} has failed: {}", printable(runnable.name), time,
                                         record.error.value_or(Error()).message);
    if (record.status == SessionStatus::failure && is_last)
      status.problems.push_back(
          {.message = text, .hint = fmt::format("go on with `tidegate run {} --session {}`", runnable.name, time)});
    if (record.status == SessionStatus::failure && !is_last) status.warnings.push_back(text);
    is_last = false;
  }
  if (!max_age || (succeeded_at && now() - *succeeded_at <= *max_age)) return {};
  status.problems.push_back(
      {.message = fmt::format(
           "{}: stale: its last successful session {}", printable(runnable.name),
           succeeded_at ? fmt::format("ran {} ago", format_duration(now() - *succeeded_at)) : "is not on record"),
       .hint =
           fmt::format("see `tidegate sessions {}`, and whether `serve` or `run --due` is running", runnable.name)});
  return {};
}

}  // namespace

Result<void> add_schedule_status(const Runnable& runnable, std::optional<Micros> max_age, PipelineStatus& status) {
  const Timing& timing = *runnable.timing;
  if (timing.schedules.empty() && !runnable.workflow) return {};
  const std::shared_ptr<Store> store = TG_TRY(open_store(runnable.bucket));
  const Scheduler scheduler(*store, runnable.name, timing, this_host());
  const Scheduler::Outlook outlook = TG_TRY(scheduler.look());
  for (const Schedule& schedule : timing.schedules) {
    const Standing::Line& line = outlook.lines.at(std::string(name_of(schedule.kind)));
    if (line.next != latest_time)
      status.next_runs.push_back(
          {std::string(name_of(schedule.kind)), schedule.text, timing.zone, line.next, line.due_at});
  }
  std::ranges::stable_sort(status.next_runs, {}, &NextRun::due_at);
  if (!outlook.holder && outlook.due_at() < now() - one_hour) {
    status.warnings.push_back(fmt::format("{} has been due for {}: is `serve` or `run --due` running?", runnable.name,
                                          format_duration(now() - outlook.due_at())));
  }
  if (outlook.holder) status.running_in = fmt::format("process {} on {}", outlook.holder->pid, outlook.holder->host);
  return runnable.workflow ? add_sessions(runnable, scheduler.log(), max_age, status) : Result<void>();
}

}  // namespace tidegate
