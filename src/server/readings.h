#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "base/time.h"

namespace tidegate::web {

// Spares the bucket, and the person who waits. What is quick to read is read for each request. What is slow is given
// as it was last read, and read again meanwhile, so seldom that reading takes a small share of the time. Nothing is
// read unless it is asked for. Threads may share it.
class Readings {
 public:
  struct Wanted {
    std::string key;    // Always for the same type.
    std::string stamp;  // A reading that was made under another is of no use.
    bool is_fresh = false;
  };

  // `read` may be called on another thread after this has returned.
  template <typename T>
  Result<std::shared_ptr<const T>> get(const Wanted& wanted, std::function<Result<T>()> read) {
    const auto erased = [read = std::move(read)]() -> Result<Value> {
      return std::make_shared<const T>(TG_TRY(read()));
    };
    return std::static_pointer_cast<const T>(TG_TRY(get_value(wanted, erased)));
  }

 private:
  using Value = std::shared_ptr<const void>;
  using Read = std::function<Result<Value>()>;

  struct Reading {
    Result<Value> value;
    std::string stamp;
    Micros started_at = 0;
    Micros ended_at = 0;
  };

  struct Entry {
    std::optional<Reading> last;
    std::shared_future<Reading> next;

    void start(const std::string& stamp, const Read& read);
    void collect();
  };

  Result<Value> get_value(const Wanted& wanted, const Read& read);
  void drop_old();

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  Micros dropped_at_ = 0;
};

}  // namespace tidegate::web
