#pragma once

#include "base/json.h"
#include "store/store.h"

namespace tidegate {

// A place in the lake's bucket, where a cluster's tasks leave rows for later ones. Threads may share it.
class Handover {
 public:
  // `lake` must outlive it. Makes no request.
  explicit Handover(Store& lake);

  // In a task, `join` gives the one that has this address.
  Json address() const;
  static Result<Handover> join(const Json& address);

  // Gives the name to `take` the bytes by, as often as need be.
  Result<std::string> leave(std::string_view bytes) const;
  Result<std::string> take(const std::string& name) const;

  // Removes what was left here, and what killed runs left three days ago or more.
  Result<void> clear() const;

  static constexpr size_t enough_bytes = size_t{16} << 20;  // To leave at a time.

 private:
  Store* lake_;
  std::shared_ptr<Store> joined_;  // In a task, it owns that.
  std::string start_;              // Of the paths of its objects.
};

}  // namespace tidegate
