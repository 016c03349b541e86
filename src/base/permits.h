#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace tidegate {

// Lets only so many threads at a time do something, in the order in which they asked.
class Permits {
 public:
  explicit Permits(int at_once) : admitted_(at_once) {}

 private:
  friend class Permit;

  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t asked_ = 0;
  int64_t admitted_;
};

// One of them, held from `take` until `give_back` or its end. Either may be called twice. For one thread at a time.
class Permit {
 public:
  // `permits` must outlive it.
  explicit Permit(Permits& permits) : permits_(permits) {}
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;
  ~Permit() { give_back(); }

  void take();
  void give_back();

 private:
  Permits& permits_;
  bool is_held_ = false;
};

}  // namespace tidegate
