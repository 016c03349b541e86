#include "server/readings.h"

#include <algorithm>

namespace tidegate::web {
namespace {

constexpr Micros quick = one_second / 200;
constexpr Micros rest_per_work = 25;
constexpr Micros longest_rest = one_minute;
constexpr Micros grace = 10 * one_second;  // Beyond its rest, a reading serves only someone who keeps asking.

}  // namespace

void Readings::Entry::start(const std::string& stamp, const Read& read) {
  next = std::async(std::launch::async, [stamp, read, started_at = steady_now()] {
    Result<Value> value = catching(read);
    return Reading{std::move(value), stamp, started_at, steady_now()};
  });
}

void Readings::Entry::collect() {
  if (next.valid() && next.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    last = std::exchange(next, {}).get();
}

void Readings::drop_old() {
  if (steady_now() - dropped_at_ < grace) return;
  dropped_at_ = steady_now();
  for (auto& [key, entry] : entries_) entry.collect();
  std::erase_if(entries_, [&](const auto& named) {
    const Entry& entry = named.second;
    return !entry.next.valid() && entry.last && dropped_at_ - entry.last->ended_at > longest_rest + grace;
  });
}

Result<Readings::Value> Readings::get_value(const Wanted& wanted, const Read& read) {
  const Micros asked_at = steady_now();
  while (true) {
    std::unique_lock lock(mutex_);
    drop_old();
    Entry& entry = entries_[wanted.key];
    entry.collect();
    if (const auto& last = entry.last; last && last->stamp == wanted.stamp && !wanted.is_fresh) {
      const Micros work = last->ended_at - last->started_at;
      const Micros overdue = asked_at - last->ended_at - std::min(work * rest_per_work, longest_rest);
      if (work >= quick && overdue < grace + (entry.next.valid() ? work : 0)) {
        if (overdue >= 0 && !entry.next.valid()) entry.start(wanted.stamp, read);
        return last->value;
      }
    }
    if (!entry.next.valid()) entry.start(wanted.stamp, read);
    const std::shared_future<Reading> next = entry.next;
    lock.unlock();
    const Reading& reading = next.get();
    if (reading.stamp == wanted.stamp && (!wanted.is_fresh || reading.started_at >= asked_at)) return reading.value;
  }
}

}  // namespace tidegate::web
