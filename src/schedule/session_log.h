#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/json.h"
#include "project/timing.h"
#include "store/store.h"

namespace tidegate {

// `running` is also what a process that has died leaves behind.
enum class SessionStatus { running, success, failure, interrupted, skipped };

std::string_view name_of(SessionStatus status);

SessionStatus status_after(const std::optional<Error>& error);

// One operator of a workflow, as it last ran.
struct StepRecord {
  std::string name;  // "+daily+ingest"
  SessionStatus status = SessionStatus::running;
  Micros duration = 0;
  std::optional<Error> error;
  std::string log;           // The end of what it printed.
  Variables::Values stored;  // For the steps after it.
};

struct SessionRecord {
  Schedule::Kind kind = Schedule::Kind::run;
  Micros time = 0;
  SessionStatus status = SessionStatus::running;
  int64_t attempts = 0;
  int64_t deaths = 0;  // Of the processes that ran it, since an attempt last came to an end.
  Micros started_at = 0;
  bool is_early = false;  // It was run by hand before its time, which does not count.
  Micros duration = 0;
  std::optional<Error> error;
  std::vector<StepRecord> steps;

  // One record stands for sessions that are skipped in a row.
  std::string skip_reason;
  int64_t skipped = 0;
  Micros last_skipped = 0;

  // What is stored is what `--output json` prints.
  Json to_json() const;
  static Result<SessionRecord> from_json(const Json& json);
};

// The sessions of one pipeline, model or workflow. Only the holder of its turn writes them.
class SessionLog {
 public:
  // `store` must outlive it.
  SessionLog(Store& store, const std::string& name);

  Result<std::optional<SessionRecord>> get(Schedule::Kind kind, Micros time) const;
  Result<void> put(const SessionRecord& record) const;

  // The newest so many of every kind, newest first.
  Result<std::vector<SessionRecord>> newest(size_t count) const;

  // Gives `session` the answers that only this can.
  Session with_history(Session session) const;

  // When a backfill that runs completed sessions again began, while it has not finished.
  Result<Micros> begin_rerun(Span range, Micros time, bool is_dry) const;
  Result<void> end_rerun(Span range) const;

  // Keeps the newest 10,000 of each kind, and all that were written within 30 days.
  Result<void> trim() const;

 private:
  std::string path_of(Schedule::Kind kind, Micros time) const;
  std::string rerun_path(Span range) const;
  Result<std::vector<Micros>> times(Schedule::Kind kind) const;

  // Those before `session`, newest first, until `visit` returns false.
  Result<void> walk_back(const Session& session, const std::function<bool(const SessionRecord&)>& visit) const;

  Store* store_;
  std::string folder_;
};

std::string sessions_folder(const std::string& name);

}  // namespace tidegate
