#include "base/permits.h"

#include <utility>

namespace tidegate {

void Permit::take() {
  if (std::exchange(is_held_, true)) return;
  std::unique_lock lock(permits_.mutex_);
  const int64_t ticket = permits_.asked_++;
  permits_.changed_.wait(lock, [&] { return ticket < permits_.admitted_; });
}

void Permit::give_back() {
  if (!std::exchange(is_held_, false)) return;
  const std::scoped_lock lock(permits_.mutex_);
  ++permits_.admitted_;
  permits_.changed_.notify_all();
}

}  // namespace tidegate
