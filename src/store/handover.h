#pragma once

#include "base/json.h"
#include "store/store.h"

namespace tidegate {

// A place in the lake's bucket, where tasks that run elsewhere leave rows for the process that gave them out.
class Handover {
 public:
  // `lake` must outlive it. Makes no request.
  explicit Handover(Store& lake);

  // For `leave`.
  Json address() const;

  // In a task. Gives the name to `take` the bytes by.
  static Result<std::string> leave(const Json& address, std::string_view bytes);

  // Threads may share it.
  Result<std::string> take(const std::string& name) const;

  // Removes what was left here, and what killed runs left three days ago or more.
  Result<void> clear() const;

  static constexpr size_t enough_bytes = size_t{16} << 20;  // To leave at a time.

 private:
  Store& lake_;
  std::string start_;  // Of the paths of its objects.
};

}  // namespace tidegate
