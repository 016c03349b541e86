#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "base/time.h"

namespace tidegate {

struct ProcessName {
  std::string host;     // For people.
  std::string machine;  // Differs wherever the same number could mean another process.
  int64_t pid = 0;
  std::string started;

  Json to_json() const;
  static ProcessName from_json(const Json& json);  // Throws if it is not one.
};

// What scheduling takes from the machine, so that a test can give it a year in a second.
class Host {
 public:
  virtual ~Host() = default;

  virtual Micros now() = 0;
  virtual Result<void> pause(Micros length) = 0;

  // Calls `tick` at that interval, beside the caller's work, until the result is destroyed.
  virtual std::shared_ptr<void> every(Micros interval, std::function<void()> tick) = 0;

  virtual ProcessName self() = 0;

  // False where that cannot be told, as for another machine's.
  virtual bool has_ended(const ProcessName& process) = 0;

  // Has the work under way stop within seconds.
  virtual void stop_work() = 0;

  // The same at a person's wish, so that no scheduler is to take it up again.
  virtual void cancel_work() = 0;
  virtual bool was_cancelled() = 0;
};

Host& this_host();

}  // namespace tidegate
