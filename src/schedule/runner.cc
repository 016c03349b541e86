#include "schedule/runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "models/inputs.h"
#include "schedule/webhook.h"
#include "schedule/workflow_check.h"
#include "schedule/workflow_run.h"
#include "sync/verify.h"

namespace tidegate {
namespace {

using Kind = Schedule::Kind;

constexpr size_t most_backfilled = 100'000;

// The first thing that went wrong, as the failure of a session or a step.
Result<void> outcome_of(const RunRecord& run) {
  if (run.outcome() == Outcome::interrupted)
    return fail(ErrorKind::interrupted, "interrupted", "nothing is lost: it goes on from there next time");
  for (const TableRecord& table : run.tables) {
    if (table.error && !run.error)
      return within(printable(table.method == model_method ? table.name : run.pipeline + "." + table.name),
                    Result<void>(std::unexpected(*table.error)));
  }
  return run.error ? within(printable(run.pipeline), Result<void>(std::unexpected(*run.error))) : Result<void>();
}

Result<void> verify(const Pipeline& pipeline, int threads, SessionObserver& observer) {
  Names faults;
  for (const TableVerdict& verdict : TG_TRY(verify_pipeline(pipeline, {.threads = threads}, observer.tables()))) {
    TG_TRY(check_interrupt());
    const std::string text =
        fmt::format("{}: {}", printable(verdict.name), verdict.error ? verdict.error->message : verdict.summary());
    observer.say(pipeline.name + "." + text);
    // The next run replaces a `full` table, so its differences are no news.
    if (verdict.error || (verdict.differs() && verdict.method != Method::full)) faults.push_back(text);
  }
  if (faults.empty()) return {};
  return fail("the lake is not known to equal its source: " + join(faults, "; "),
              fmt::format("see `tidegate verify {}`, and mend it with --repair", shell_word(pipeline.name)));
}

bool is_partial(const Asked& asked) {
  return !asked.pipeline.tables.empty() || !asked.model.partitions.empty() || asked.model.errored;
}

}  // namespace

Result<void> Runner::with_scheduler(const Runnable& runnable, const Body& body) const {
  const std::shared_ptr<Store> store = TG_TRY(open_store(runnable.bucket));
  Scheduler scheduler(*store, runnable.name, *runnable.timing, host_);
  return body(scheduler);
}

Result<void> Runner::in_turn(const Runnable& runnable, Scheduler& scheduler,
                             const std::function<Result<void>()>& body) const {
  const auto on_wait = [&](const ProcessName& holder) {
    observer_.say(
        fmt::format("{}: waiting for process {} on {}, which is running it", runnable.name, holder.pid, holder.host));
  };
  return scheduler.with_turn(on_wait, body);
}

// The file is read again, since any of it may depend on the session.
Result<void> Runner::load(const Runnable& runnable, const Variables& variables, Asked asked) const {
  asked.pipeline.session = asked.model.session = variables.session()->time;
  const auto run_it = [&]() -> Result<RunRecord> {
    if (runnable.kind == Runnable::Kind::pipeline) {
      const Pipeline pipeline = TG_TRY(project_.read_pipeline(runnable.path, variables));
      TG_TRY(pipeline.source);
      return PipelineRunner(pipeline, asked.pipeline, observer_.tables()).run();
    }
    const Model model = TG_TRY(project_.read_model(runnable.model->files, variables));
    const std::vector<const ModelEntry*> lacking = TG_TRY(unbuilt_upstream(project_, {runnable.model}));
    for (const ModelEntry* entry :
         TG_TRY(in_running_order(project_, asked.model.dry_run ? decltype(lacking)() : lacking))) {
      const RunRecord above =
          run_model(project_, TG_TRY(project_.read_model(entry->files, variables)), usual().model, observer_.tables());
      observer_.ran(above);
      TG_TRY(outcome_of(above));
    }
    return run_model(project_, model, asked.model, observer_.tables());
  };
  Result<RunRecord> record = run_it();
  if (!record)
    record = RunRecord{
        .pipeline = runnable.name, .started_at = now(), .session = asked.pipeline.session, .error = record.error()};
  observer_.ran(*record);
  if (asked.on_run) asked.on_run(*record);
  return outcome_of(*record);
}

Scheduler::Work Runner::work_of(const Runnable& runnable, const Scheduler& scheduler, const Asked& asked,
                                const Names& waiting) const {
  return [&, asked, waiting](SessionRecord& record, const Scheduler::Save& save) -> Result<void> {
    const Timing& timing = *runnable.timing;
    // What the dead process had started gets two seconds to end.
    if (record.deaths > 0) TG_TRY(host_.pause(5 * one_second / 2));
    observer_.say(fmt::format("{}: {}session {}", runnable.name,
                              record.kind == Kind::run ? "" : std::string(name_of(record.kind)) + " ",
                              format_zoned(record.time, timing.zone)));
    const Session session = record.kind == Kind::run ? timing.session_at(record.time) : timing.latest(record.time);
    const Variables variables = project_.variables().in_session(scheduler.log().with_history(session));
    if (runnable.workflow) return run_workflow(*this, *runnable.workflow, variables, waiting, record, save);
    if (record.kind == Kind::verify)
      return verify(TG_TRY(project_.read_pipeline(runnable.path, variables)), threads_, observer_);
    Asked own = asked;
    own.pipeline.full = asked.pipeline.full || record.kind == Kind::full;
    return load(runnable, variables, own);
  };
}

Result<SessionRecord> Runner::attempt(const Runnable& runnable, Scheduler& scheduler, const Scheduler::Attempt& which,
                                      const Asked& asked, const Names& waiting) const {
  SessionRecord record = TG_TRY(scheduler.attempt(which, work_of(runnable, scheduler, asked, waiting)));
  observer_.ended(runnable, record);
  return record;
}

// A bucket that cannot be read is for the run to report.
bool Runner::takes_turns(const Runnable& runnable) {
  if (runnable.timing->uses_session || runnable.timing->schedules.empty()) return runnable.timing->uses_session;
  const auto read = [&](const std::shared_ptr<Store>& store) { return read_turn(*store, runnable.name); };
  return open_store(runnable.bucket).and_then(read).value_or(TurnState()).number > 0;
}

Result<void> Runner::run(const Runnable& runnable, std::optional<Micros> session, const Asked& asked) const {
  if (runnable.workflow) TG_TRY(check_workflow(project_, *runnable.workflow));
  return with_scheduler(runnable, [&](Scheduler& scheduler) -> Result<void> {
    const Timing& timing = *runnable.timing;
    const Micros time = session.value_or(timing.latest(host_.now()).time);
    const Variables variables = project_.variables().in_session(scheduler.log().with_history(timing.session_at(time)));
    // The observer has heard of a failure of either.
    const auto unrecorded = [&] {
      return load(runnable, variables, asked).or_else([](const Error&) { return Result<void>(); });
    };
    if (asked.pipeline.dry_run)
      return runnable.workflow ? describe_workflow(*runnable.workflow, variables, observer_) : unrecorded();
    if (is_partial(asked) || (!session && !timing.uses_session)) return in_turn(runnable, scheduler, unrecorded);
    return in_turn(runnable, scheduler, [&] {
      return attempt(runnable, scheduler, {.time = time, .resumes_since = asked.reruns ? latest_time : earliest_time},
                     asked)
          .transform([](const SessionRecord&) {});
    });
  });
}

Result<void> Runner::run_due(const Runnable& runnable, bool is_dry) const {
  return with_scheduler(runnable, [&](Scheduler& scheduler) -> Result<void> {
    if (is_dry) {
      const Scheduler::Outlook outlook = TG_TRY(scheduler.look(Scheduler::Start::last_session));
      for (const auto& [kind, line] : outlook.lines) {
        if (line.due_at <= host_.now())
          observer_.print(fmt::format("{}: its {} schedule is due, from session {}\n", printable(runnable.name), kind,
                                      format_zoned(line.next, runnable.timing->zone)));
      }
      return {};
    }
    // A workflow that cannot run keeps its sessions until it is mended.
    if (runnable.workflow && !runnable.timing->schedules.empty()) TG_TRY(check_workflow(project_, *runnable.workflow));
    return run_due(runnable, scheduler);
  });
}

Result<void> Runner::run_due(const Runnable& runnable, Scheduler& scheduler) const {
  const auto on_record = [&](const SessionRecord& record) {
    observer_.ended(runnable, record);
    if (record.status != SessionStatus::failure || host_.was_cancelled()) return;
    const Result<void> called = call_webhook(*runnable.timing, runnable.name, *record.error, record.time);
    if (!called) observer_.tables().warn(runnable.name, called.error().message);
  };
  if (const auto holder =
          TG_TRY(scheduler.run_due(Scheduler::Start::last_session, work_of(runnable, scheduler, usual()), on_record)))
    observer_.say(
        fmt::format("{}: left to process {} on {}, which is running it", runnable.name, holder->pid, holder->host));
  return {};
}

Result<Runner::Backfill> Runner::backfill(const Runnable& runnable, Span range, bool reruns, bool is_dry) const {
  if (runnable.workflow) TG_TRY(check_workflow(project_, *runnable.workflow));
  const Timetable timetable = runnable.timing->timetable();
  const Micros end = std::min(range.to, runnable.timing->latest(host_.now()).time + 1);
  std::vector<Micros> all;
  for (Micros time = timetable.after(range.from - 1); time < end; time = timetable.after(time)) {
    if (all.size() == most_backfilled)
      return fail(ErrorKind::config, "that range has more than 100,000 sessions", "backfill it in parts");
    all.push_back(time);
  }
  Backfill plan;
  TG_TRY(with_scheduler(runnable, [&](Scheduler& scheduler) -> Result<void> {
    const Micros since = reruns ? TG_TRY(scheduler.log().begin_rerun(range, host_.now(), is_dry)) : earliest_time;
    for (const Micros time : all) {
      if (!TG_TRY(scheduler.is_complete(Kind::run, time, since))) plan.sessions.push_back(time);
    }
    plan.complete = std::ssize(all) - std::ssize(plan.sessions);
    if (is_dry) return {};
    const Micros start = steady_now();
    size_t done = 0;
    const Micros began_at = host_.now();
    for (bool goes_on = true; goes_on && done < plan.sessions.size(); done += goes_on ? 1 : 0) {
      TG_TRY(check_interrupt());
      // A scheduler would hardly ever find the turn free, so what comes due meanwhile is run from here.
      const Scheduler::Outlook outlook = TG_TRY(scheduler.look());
      if (outlook.is_known && outlook.due_at() <= host_.now() && outlook.due_at() > began_at - one_minute)
        TG_TRY(run_due(runnable, scheduler));
      const auto left = static_cast<Micros>(plan.sessions.size() - done);
      observer_.say(fmt::format(
          "{}: backfill {} of {}{}", runnable.name, thousands(plan.complete + static_cast<int64_t>(done) + 1),
          thousands(std::ssize(all)),
          done == 0 ? ""
                    : fmt::format(", about {} left",
                                  format_duration((steady_now() - start) / static_cast<Micros>(done) * left))));
      TG_TRY(in_turn(runnable, scheduler, [&]() -> Result<void> {
        const Micros time = plan.sessions[done];
        if (TG_TRY(scheduler.is_complete(Kind::run, time, since))) return {};
        goes_on = TG_TRY(attempt(runnable, scheduler, {.time = time, .resumes_since = since}, usual())).status ==
                  SessionStatus::success;
        return {};
      }));
    }
    plan.sessions.erase(plan.sessions.begin(), plan.sessions.begin() + static_cast<std::ptrdiff_t>(done));
    return reruns && plan.sessions.empty() ? scheduler.log().end_rerun(range) : Result<void>();
  }));
  return plan;
}

Result<void> Runner::run_step(const std::string& name, const Variables& variables, const Asked& asked) const {
  const Runnable runnable = TG_TRY(step_target(project_, name, &variables));
  if (!takes_turns(runnable)) return load(runnable, variables, asked);
  return with_scheduler(runnable, [&](Scheduler& scheduler) {
    return in_turn(runnable, scheduler, [&] { return load(runnable, variables, asked); });
  });
}

Result<void> Runner::require(const std::string& name, Micros session, const Names& reruns_on,
                             const Names& waiting) const {
  const Runnable runnable = TG_TRY(Runnable::find(project_, name));
  if (std::ranges::contains(waiting, runnable.name))
    return fail(ErrorKind::config, fmt::format("it requires {}, which is waiting for it", quote(runnable.name)),
                "break that circle");
  return with_scheduler(runnable, [&](Scheduler& scheduler) {
    return in_turn(runnable, scheduler, [&]() -> Result<void> {
      std::optional<SessionRecord> record = TG_TRY(scheduler.log().get(Kind::run, session));
      const bool has_ended = record && !record->is_early &&
                             (record->status == SessionStatus::success || record->status == SessionStatus::failure);
      const bool runs = !has_ended || std::ranges::contains(reruns_on, name_of(record->status));
      if (runs) record = TG_TRY(attempt(runnable, scheduler, {.time = session, .is_required = true}, usual(), waiting));
      if (record->status == SessionStatus::success) return {};
      Error error = record->error.value_or(Error());
      error.message = fmt::format("that session of {} has failed: {}", printable(runnable.name), error.message);
      if (!runs) error.hint = "run it again with --session, or set `rerun_on: failed`";
      return std::unexpected(error);
    });
  });
}

}  // namespace tidegate
