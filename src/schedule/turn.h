#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "base/timetable.h"
#include "schedule/host.h"
#include "store/store.h"

// Who may run a pipeline, a model or a workflow now. A bucket can only put what is absent, so each change is the next
// of a row of numbered objects, and the last one holds.
namespace tidegate {

// How far its schedules have got. Only the holder of the turn changes it.
struct Standing {
  struct Line {
    std::string schedule;  // A digest.
    Micros next = 0;       // The first session that has been neither run nor skipped,
    Micros due_at = 0;     // and when it runs. Both are latest_time once there is none.

    bool operator==(const Line&) const = default;
  };

  std::map<std::string, Line> lines;  // By the kind of schedule.
  Span busy;                          // With its last sessions.

  bool operator==(const Standing&) const = default;
};

struct TurnState {
  int64_t number = 0;  // 0 if nobody has ever had the turn.
  std::optional<ProcessName> holder;
  Micros expires_at = 0;
  Standing standing;

  bool is_held(Host& host) const { return holder && host.now() < expires_at && !host.has_ended(*holder); }
};

Result<TurnState> read_turn(Store& store, const std::string& name);

// It is renewed for as long as it lives. If that fails for so long that another may take over, or another has, the
// host's work is stopped. Threads may share it.
class Turn {
 public:
  static constexpr Micros lease = 90 * one_second;

  // Null if someone else was first. `state` is the last that was read, and is not held. `store` and `host` must
  // outlive the turn.
  static Result<std::unique_ptr<Turn>> take(Store& store, const std::string& name, Host& host, TurnState state);

  Standing standing();

  // These fail with ErrorKind::interrupted once the turn is another's.
  Result<void> save(Standing standing);
  Result<void> confirm();  // That nobody can take over for a while yet.

  // Without this, others wait until the process or the lease ends.
  Result<void> release();

  int64_t number() const { return state_.number; }

 private:
  Turn(Store& store, const std::string& name, Host& host, TurnState state);

  Result<bool> write();
  Result<void> renew();

  Store& store_;
  Host& host_;
  std::string folder_;
  std::string id_;
  std::mutex mutex_;
  TurnState state_;
  Micros sure_until_ = 0;
  bool is_lost_ = false;
  std::atomic<Micros> give_up_at_ = latest_time;  // On a renewal that hangs, and holds the mutex.
  // Declared last, so that they end first.
  std::shared_ptr<void> watch_;
  std::shared_ptr<void> heartbeat_;
};

}  // namespace tidegate
