#include "schedule/scheduler.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/random.h"

namespace tidegate {
namespace {

// Whatever kills the process, such as a want of memory, must not hold up the later sessions for ever.
constexpr int64_t most_deaths = 3;
constexpr int64_t turns_between_trims = 1024;

std::string signature_of(const Schedule& schedule) {
  return digest(fmt::format("{} {} {} {}", schedule.timetable.signature(), schedule.delay, schedule.active.from,
                            schedule.active.to));
}

Standing::Line line_at(const Schedule& schedule, std::optional<Micros> session) {
  return {signature_of(schedule), session.value_or(latest_time), session ? *session + schedule.delay : latest_time};
}

// Empty if it is to run.
std::string_view reason_to_skip(const Schedule& schedule, Micros session, Micros present, Span busy) {
  const Micros due_at = session + schedule.delay;
  if (schedule.skips_overtime && due_at > busy.from && due_at < busy.to) return "it came due while another ran";
  if (schedule.most_delay && present > due_at + *schedule.most_delay) return "it was later than skip_delayed_by";
  if (schedule.catches_up) return "";
  const std::optional<Micros> next = schedule.first_after(due_at);
  return next && *next + schedule.delay <= present ? "a later one was due too, and catch_up is off" : "";
}

}  // namespace

Micros Scheduler::Outlook::due_at() const {
  Micros first = latest_time;
  for (const auto& [kind, line] : lines) first = std::min(first, line.due_at);
  return first;
}

Scheduler::Scheduler(Store& store, std::string name, const Timing& timing, Host& host)
    : store_(store), name_(std::move(name)), timing_(timing), host_(host), log_(store, name_) {}

// A changed schedule counts from now, or from the first run that the old one has missed.
Standing Scheduler::aligned(Standing standing, Start start, Micros present) const {
  const auto before = std::exchange(standing.lines, {});
  for (const Schedule& schedule : timing_.schedules) {
    const std::string kind(name_of(schedule.kind));
    Standing::Line& line = standing.lines[kind];
    if (!before.contains(kind)) {
      // A reload is not what a first run is for.
      const bool looks_back =
          start == Start::last_session && schedule.kind == Schedule::Kind::run && present < schedule.active.to;
      line = line_at(schedule, looks_back && schedule.last_due(present) ? schedule.last_due(present)
                                                                        : schedule.first_after(present));
    } else if (line = before.at(kind); line.schedule != signature_of(schedule)) {
      // The session that was next may only have moved to an earlier hour.
      const bool stays = line.next != latest_time && schedule.timetable.at_or_before(line.next) == line.next;
      line = line_at(
          schedule,
          schedule.first_after(std::min({present, line.due_at - 1, stays ? line.next + schedule.delay - 1 : present})));
    }
  }
  return standing;
}

Result<Scheduler::Outlook> Scheduler::look(Start start) const {
  const TurnState state = TG_TRY(read_turn(store_, name_));
  const Standing standing = aligned(state.standing, start, host_.now());
  return Outlook{standing == state.standing, state.is_held(host_) ? state.holder : std::nullopt, standing.lines};
}

// False if someone else was first. Its sessions count as running `since` they were chosen: taking the turn takes time.
Result<bool> Scheduler::hold(TurnState state, Micros since, const std::function<Result<void>()>& body) {
  const int64_t first_number = state.number;
  turn_ = TG_TRY(Turn::take(store_, name_, host_, std::move(state)));
  if (!turn_) return false;
  busy_.reset();
  held_since_ = since;
  Result<void> done = catching(body);
  std::optional<FinishDespiteSignal> despite;
  if (interrupting_signal() != 0) despite.emplace();
  Standing standing = turn_->standing();
  if (busy_ && std::exchange(standing.busy, *busy_) != *busy_ && done) done = turn_->save(std::move(standing));
  const std::unique_ptr<Turn> turn = std::move(turn_);
  const Result<void> released = turn->release();
  TG_TRY(done);
  TG_TRY(released);
  if (turn->number() / turns_between_trims != first_number / turns_between_trims) TG_TRY(log_.trim());
  return true;
}

Result<Scheduler::Outlook> Scheduler::make_known(Micros since) {
  const TurnState state = TG_TRY(read_turn(store_, name_));
  TurnState next = state;
  next.standing = aligned(state.standing, Start::next_session, since);
  if (state.is_held(host_)) return Outlook{next.standing == state.standing, state.holder, next.standing.lines};
  const bool is_known = next.standing == state.standing || TG_TRY(hold(next, since, [] { return Result<void>(); }));
  return Outlook{is_known, std::nullopt, next.standing.lines};
}

Result<void> Scheduler::with_turn(const std::function<void(const ProcessName&)>& on_wait,
                                  const std::function<Result<void>()>& body) {
  for (Micros pause = 0;; pause = std::min(pause + one_second / 10, 2 * one_second)) {
    TG_TRY(host_.pause(pause));
    const TurnState state = TG_TRY(read_turn(store_, name_));
    if (!state.is_held(host_)) {
      if (TG_TRY(hold(state, host_.now(), body))) return {};
    } else if (pause == one_second / 2) {
      on_wait(*state.holder);
    }
  }
}

Result<bool> Scheduler::is_complete(Schedule::Kind kind, Micros time, Micros since) const {
  const std::optional<SessionRecord> record = TG_TRY(log_.get(kind, time));
  return record && record->status == SessionStatus::success && !record->is_early && record->started_at >= since;
}

// The record of a row of skipped sessions is its first one's, which is about to be run after all.
Result<void> Scheduler::keep_later_skips(SessionRecord skips) const {
  const Schedule* schedule = timing_.find(skips.kind);
  while (schedule != nullptr && --skips.skipped > 0) {
    skips.time = schedule->timetable.after(skips.time);
    if (!TG_TRY(log_.get(skips.kind, skips.time))) return log_.put(skips);
  }
  return {};
}

Result<SessionRecord> Scheduler::attempt(const Attempt& attempt, const Work& work) {
  const Schedule* schedule = attempt.is_required ? nullptr : timing_.find(attempt.kind);
  SessionRecord record{.kind = attempt.kind, .time = attempt.time, .attempts = 1, .started_at = host_.now()};
  record.is_early = record.started_at < record.time + (schedule != nullptr ? schedule->delay : 0);
  if (std::optional<SessionRecord> last = TG_TRY(log_.get(record.kind, record.time))) {
    record.attempts += last->attempts;
    if (last->status == SessionStatus::running) record.deaths = last->deaths + 1;
    if (last->status == SessionStatus::skipped) TG_TRY(keep_later_skips(*last));
    if (last->status != SessionStatus::success && last->started_at >= attempt.resumes_since &&
        (record.is_early || !last->is_early))
      record.steps = std::move(last->steps);
  }
  const Save save = [&]() -> Result<void> {
    TG_TRY(turn_->confirm());
    record.duration = host_.now() - record.started_at;
    return log_.put(record);
  };
  TG_TRY(save());
  const Result<void> done = catching([&] { return work(record, save); });
  busy_ = {held_since_, host_.now()};
  record.deaths = 0;
  if (!done) record.error = done.error();
  if (status_after(record.error) == SessionStatus::interrupted && host_.was_cancelled())
    record.error = {.message = "it was cancelled", .hint = "nothing is lost: run it again with --session"};
  record.status = status_after(record.error);
  std::optional<FinishDespiteSignal> despite;
  if (interrupting_signal() != 0) despite.emplace();
  TG_TRY(save());
  return record;
}

Result<void> Scheduler::pass(const Schedule& schedule, Micros session) {
  Standing standing = turn_->standing();
  standing.lines[std::string(name_of(schedule.kind))] =
      line_at(schedule, schedule.first_after(session + schedule.delay));
  standing.busy = busy_.value_or(standing.busy);
  return turn_->save(std::move(standing));
}

// A record is written before the line moves past it, so a crash in between loses nothing.
Result<void> Scheduler::run_next(const Schedule& schedule, Micros present, Span busy, const Work& work,
                                 const OnRecord& on_record) {
  const Micros session = turn_->standing().lines.at(std::string(name_of(schedule.kind))).next;
  if (TG_TRY(is_complete(schedule.kind, session))) return pass(schedule, session);
  const std::optional<SessionRecord> last = TG_TRY(log_.get(schedule.kind, session));
  const bool was_begun = last && last->status != SessionStatus::skipped && !last->is_early;
  const std::string_view reason = was_begun ? "" : reason_to_skip(schedule, session, present, busy);
  if (!reason.empty()) {
    SessionRecord record{.kind = schedule.kind,
                         .time = session,
                         .status = SessionStatus::skipped,
                         .started_at = host_.now(),
                         .skip_reason = std::string(reason)};
    for (std::optional<Micros> next = session;
         next && *next + schedule.delay <= present && reason_to_skip(schedule, *next, present, busy) == reason;
         next = schedule.first_after(*next + schedule.delay)) {
      record.last_skipped = *next;
      ++record.skipped;
    }
    TG_TRY(turn_->confirm().and_then([&] { return log_.put(record); }));
    on_record(record);
    return pass(schedule, record.last_skipped);
  }
  const SessionRecord record =
      TG_TRY(attempt({schedule.kind, session}, [&](SessionRecord& own, const Save& save) -> Result<void> {
        if (own.deaths < most_deaths) return work(own, save);
        return fail(fmt::format("{} processes in a row have died while they ran it", own.deaths),
                    "see whether it runs out of memory, and run it again with --session");
      }));
  on_record(record);
  if (record.status == SessionStatus::interrupted) return std::unexpected(*record.error);
  std::optional<FinishDespiteSignal> despite;
  if (interrupting_signal() != 0) despite.emplace();
  return pass(schedule, session);
}

Result<std::optional<ProcessName>> Scheduler::run_due(Start start, const Work& work, const OnRecord& on_record) {
  for (;;) {
    const TurnState state = TG_TRY(read_turn(store_, name_));
    // What comes due from now on is for the next call, or one that overruns would never end.
    const Micros present = host_.now();
    TurnState next = state;
    next.standing = aligned(state.standing, start, present);
    if (next.standing == state.standing && Outlook{.lines = state.standing.lines}.due_at() > present)
      return std::nullopt;
    if (state.is_held(host_)) return state.holder;
    const auto run_all = [&]() -> Result<void> {
      for (;;) {
        const Standing standing = turn_->standing();
        // At the same time, a reload comes first: the run after it has nothing left to do.
        const auto order = [&](const Schedule& one) {
          return std::pair(standing.lines.at(std::string(name_of(one.kind))).due_at, one.kind != Schedule::Kind::full);
        };
        const auto first = std::ranges::min_element(timing_.schedules, {}, order);
        if (first == timing_.schedules.end() || order(*first).first > present) return {};
        TG_TRY(check_interrupt());
        TG_TRY(run_next(*first, present, state.standing.busy, work, on_record));
      }
    };
    if (TG_TRY(hold(next, present, run_all))) return std::nullopt;
  }
}

}  // namespace tidegate
