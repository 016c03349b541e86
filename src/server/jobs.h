#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "server/orders.h"

namespace tidegate::web {

// Carries out orders, each by a process of this program: those of one asset in turn. It remembers the last of them
// for as long as it lives, while what they did is in the bucket. Threads may share it.
class Jobs {
 public:
  struct Options {
    std::string project;
    size_t at_once = 1;
    int threads = 1;
    std::function<void(const std::string&)> on_line;
  };

  explicit Jobs(Options options) : options_(std::move(options)) {}
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;
  ~Jobs();

  struct Taken {
    Json job;
    bool is_new = false;
  };

  // An order that is already waiting or under way is not taken again.
  Result<Taken> take(const Order& order);

  // Gives how many of that asset's were waiting or under way.
  int64_t cancel(const std::string& name);

  Json list() const;                               // Newest first.
  Result<Json> find(const std::string& id) const;  // With its log and its result.
  Names running() const;
  int64_t ended() const;  // How many have.

 private:
  enum class State { queued, running, success, failure, problem, cancelled };

  struct Job {
    std::string id;
    Order order;
    State state = State::queued;
    bool is_cancelled = false;
    Micros asked_at = 0;
    std::optional<Micros> ended_at;
    std::string log;
    Json result;
    std::jthread thread;  // Declared last, so that it is joined first.

    Json to_json() const;
  };

  bool may_start(const Job& job) const;
  void carry_out(Job& job);
  Result<State> run(Job& job);

  Options options_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  int64_t ended_ = 0;
  std::list<Job> jobs_;  // Oldest first.
};

}  // namespace tidegate::web
