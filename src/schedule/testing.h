#pragma once

#include <list>
#include <map>

#include "schedule/host.h"
#include "store/store.h"

// A bucket and machines for tests of scheduling, in which no real time passes.
namespace tidegate {

class MemoryStore final : public Store {
 public:
  // Hears of each request before it is carried out. Its failure is the request's.
  std::function<Result<void>()> before_request = [] { return Result<void>(); };

  // Likewise afterwards, for a write that lands though its answer is lost.
  std::function<Result<void>()> after_write = [] { return Result<void>(); };

  std::string uri(std::string_view path) const override { return std::string(path); }
  std::optional<std::string> local_path(std::string_view path) const override { return std::string(path); }

  Result<std::string> get(std::string_view path) override {
    TG_TRY(arrive());
    const auto found = objects_.find(path);
    return found != objects_.end() ? Result<std::string>(found->second) : fail(ErrorKind::not_found, "no such object");
  }

  Result<std::vector<std::string>> list(std::string_view folder) override {
    TG_TRY(arrive());
    const std::string start = std::string(folder) + "/";
    std::vector<std::string> names;
    for (auto at = objects_.lower_bound(start); at != objects_.end() && at->first.starts_with(start); ++at)
      names.push_back(at->first.substr(start.size()));
    return names;
  }

  Result<void> put(std::string_view path, std::string_view bytes) override {
    TG_TRY(arrive());
    objects_[std::string(path)] = bytes;
    return after_write();
  }

  Result<void> put_if_absent(std::string_view path, std::string_view bytes) override {
    TG_TRY(arrive());
    return objects_.emplace(path, bytes).second ? after_write() : fail(ErrorKind::conflict, "it is taken");
  }

  Result<void> remove(std::string_view path) override {
    TG_TRY(arrive());
    objects_.erase(std::string(path));
    return after_write();
  }

  Result<bool> exists(std::string_view /*path*/) override { return unused(); }
  Result<std::string> read(std::string_view /*path*/, int64_t /*offset*/, int64_t /*length*/) override {
    return unused();
  }
  Result<std::vector<Object>> list_all(std::string_view /*folder*/) override { return {}; }  // So nothing is trimmed.
  Result<std::vector<Object>> find(std::string_view /*folder*/, const Search& /*search*/) override { return unused(); }
  Result<std::string> read_version(const Object& /*object*/, int64_t /*offset*/, int64_t /*length*/) override {
    return unused();
  }
  Result<std::shared_ptr<arrow::io::OutputStream>> create(std::string_view /*path*/) override { return unused(); }
  Result<void> move(std::string_view /*from*/, std::string_view /*to*/) override { return unused(); }
  Result<void> check_writable(std::string_view /*path*/, std::string_view /*bytes*/, bool /*for_commits*/) override {
    return unused();
  }

 private:
  Result<void> arrive() const { return auto(before_request)(); }  // It may replace itself.
  static std::unexpected<Error> unused() { return fail("scheduling has no need of that"); }

  std::map<std::string, std::string, std::less<>> objects_;
};

// One of several machines that share a clock. Its heartbeats come only while it pauses.
class SimulatedHost final : public Host {
 public:
  explicit SimulatedHost(Micros& clock) : clock_(clock) {}

  bool was_stopped = false;
  bool is_cancelled = false;

  Micros now() override { return clock_; }
  ProcessName self() override { return {.host = "simulated"}; }
  bool has_ended(const ProcessName& /*process*/) override { return false; }
  void stop_work() override { was_stopped = true; }
  void cancel_work() override { is_cancelled = true; }
  bool was_cancelled() override { return is_cancelled; }

  Result<void> pause(Micros length) override {
    const Micros end = clock_ + length;
    while (!tickers_.empty() && tickers_.front().next <= end) {
      Ticker& ticker = tickers_.front();
      clock_ = std::max(clock_, ticker.next);
      ticker.next = clock_ + ticker.interval;
      ticker.tick();
    }
    clock_ = std::max(clock_, end);
    return {};
  }

  // What would tick on another thread while a heartbeat waits.
  void tick_last() { tickers_.back().tick(); }

  std::shared_ptr<void> every(Micros interval, std::function<void()> tick) override {
    const auto place = tickers_.insert(tickers_.end(), {interval, clock_ + interval, std::move(tick)});
    return {this, [this, place](void*) { tickers_.erase(place); }};
  }

 private:
  struct Ticker {
    Micros interval;
    Micros next;
    std::function<void()> tick;
  };

  Micros& clock_;
  std::list<Ticker> tickers_;
};

}  // namespace tidegate
