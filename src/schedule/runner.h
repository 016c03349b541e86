#pragma once

#include "models/model_run.h"
#include "schedule/runnable.h"
#include "schedule/scheduler.h"
#include "sync/run_pipeline.h"

namespace tidegate {

// Hears what sessions do, from any of their threads.
class SessionObserver {
 public:
  virtual ~SessionObserver() = default;

  virtual Observer& tables() = 0;
  virtual void say(const std::string& line) = 0;
  virtual void print(std::string_view text) = 0;  // What a step has to show.
  virtual void ran(const RunRecord& record) = 0;
  virtual void ended(const Runnable& runnable, const SessionRecord& record) = 0;
};

// What the command line asks of a run.
struct Asked {
  RunOptions pipeline;
  ModelOptions model;
  bool reruns = false;                           // A workflow starts at its first step, even after a failure.
  std::function<void(const RunRecord&)> on_run;  // May be null.
};

// Runs a project's pipelines, models and workflows for their sessions. Threads may share it.
class Runner {
 public:
  // All must outlive it.
  Runner(const Project& project, SessionObserver& observer, Host& host, int threads, Cluster* cluster = nullptr)
      : project_(project), observer_(observer), host_(host), threads_(threads), cluster_(cluster) {}

  const Project& project() const { return project_; }
  SessionObserver& observer() const { return observer_; }
  Host& host() const { return host_; }

  // Whether a run by hand has to come through here: it depends on its session, or a scheduler may be running it.
  static bool takes_turns(const Runnable& runnable);

  // For that session, or else the last that has come due. It waits for its turn. A failure of
  // the work is told to the observer; this fails only if there was no telling it.
  Result<void> run(const Runnable& runnable, std::optional<Micros> session, const Asked& asked) const;

  Result<void> run_due(const Runnable& runnable, bool is_dry) const;

  struct Backfill {
    std::vector<Micros> sessions;  // Those that are left to do.
    int64_t complete = 0;
  };

  // The sessions within `range` that have come due, in order, up to the first that fails. Unless `reruns`, those that
  // are complete are passed over; a rerun that has stopped goes on from there too.
  Result<Backfill> backfill(const Runnable& runnable, Span range, bool reruns, bool is_dry) const;

  // For a workflow's steps, which fail with the work. A pipeline or model with `variables`, which are in a session,
  Result<void> run_step(const std::string& name, const Variables& variables, const Asked& asked) const;
  // and a session that is run unless it has been. `waiting` are the workflows that are waiting for it.
  Result<void> require(const std::string& name, Micros session, const Names& reruns_on, const Names& waiting) const;

  Asked usual() const {
    return {.pipeline = {.threads = threads_, .cluster = cluster_},
            .model = {.threads = threads_, .cluster = cluster_}};
  }

 private:
  using Body = std::function<Result<void>(Scheduler&)>;

  Result<void> with_scheduler(const Runnable& runnable, const Body& body) const;
  Result<void> in_turn(const Runnable& runnable, Scheduler& scheduler, const std::function<Result<void>()>& body) const;
  Scheduler::Work work_of(const Runnable& runnable, const Scheduler& scheduler, const Asked& asked,
                          const Names& waiting = {}) const;
  Result<SessionRecord> attempt(const Runnable& runnable, Scheduler& scheduler, const Scheduler::Attempt& which,
                                const Asked& asked, const Names& waiting = {}) const;
  Result<void> run_due(const Runnable& runnable, Scheduler& scheduler) const;
  Result<void> load(const Runnable& runnable, const Variables& variables, Asked asked) const;

  const Project& project_;
  SessionObserver& observer_;
  Host& host_;
  int threads_;
  Cluster* cluster_;
};

}  // namespace tidegate
