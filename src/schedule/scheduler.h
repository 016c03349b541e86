#pragma once

#include "schedule/session_log.h"
#include "schedule/turn.h"

namespace tidegate {

// Which sessions of one pipeline, model or workflow run, and that each is run by one process at a time and completes
// once. It knows nothing of what a session does.
class Scheduler {
 public:
  // A session's work. `record` has the steps of its last attempt, and `save` stores it as it then is.
  using Save = std::function<Result<void>()>;
  using Work = std::function<Result<void>(SessionRecord& record, const Save& save)>;
  using OnRecord = std::function<void(const SessionRecord&)>;

  // Where a schedule starts that the bucket has not heard of.
  enum class Start { next_session, last_session };

  struct Outlook {
    bool is_known = false;  // Whether the bucket has its schedules as they are now.
    std::optional<ProcessName> holder;
    std::map<std::string, Standing::Line> lines;

    Micros due_at() const;
  };

  // All three must outlive it.
  Scheduler(Store& store, std::string name, const Timing& timing, Host& host);

  const SessionLog& log() const { return log_; }

  // Writes nothing.
  Result<Outlook> look(Start start = Start::next_session) const;

  // Tells the bucket of schedules that have been new or changed `since` then, unless another process has the turn.
  Result<Outlook> make_known(Micros since);

  // Runs or skips each session that is due now, in order, and tells `on_record` of it. One that fails is passed, and
  // one that is interrupted stays due. Does nothing, and gives the holder, if another process has the turn.
  Result<std::optional<ProcessName>> run_due(Start start, const Work& work, const OnRecord& on_record);

  // Waits for the turn, and tells `on_wait` once if it has to. Then calls `body`, in which `attempt` may be called.
  Result<void> with_turn(const std::function<void(const ProcessName&)>& on_wait,
                         const std::function<Result<void>()>& body);

  struct Attempt {
    Schedule::Kind kind = Schedule::Kind::run;
    Micros time = 0;
    Micros resumes_since = earliest_time;  // It goes on from an attempt since then that did not succeed.
    bool is_required = false;              // Another session needs it, so it is not early once its time has begun.
  };

  // A failure of the work is in the record.
  Result<SessionRecord> attempt(const Attempt& attempt, const Work& work);

  // Whether it has succeeded since `since`, and not by a hand that ran it before its time.
  Result<bool> is_complete(Schedule::Kind kind, Micros time, Micros since = earliest_time) const;

 private:
  Standing aligned(Standing standing, Start start, Micros present) const;
  Result<void> keep_later_skips(SessionRecord skips) const;
  Result<bool> hold(TurnState state, Micros since, const std::function<Result<void>()>& body);
  Result<void> run_next(const Schedule& schedule, Micros present, Span busy, const Work& work,
                        const OnRecord& on_record);
  Result<void> pass(const Schedule& schedule, Micros session);

  Store& store_;
  std::string name_;
  const Timing& timing_;
  Host& host_;
  SessionLog log_;
  std::unique_ptr<Turn> turn_;
  Micros held_since_ = 0;
  std::optional<Span> busy_;  // Within this turn.
};

}  // namespace tidegate
