#include "base/timetable.h"

#include <fmt/format.h>

#include "base/zone.h"

namespace tidegate {

Timetable::Timetable(std::string zone) : Timetable(*Cron::parse("@daily"), std::move(zone)) {}
Timetable::Timetable(const Cron& cron, std::string zone) : cron_(cron), zone_(std::move(zone)) {}
Timetable::Timetable(Micros interval, std::string zone) : interval_(interval), zone_(std::move(zone)) {}

Timetable Timetable::daily(Micros instant, std::string zone) {
  const Micros wall = wall_clock(zone, instant);
  const Micros time = wall - day_of(wall) * one_day;
  Timetable days(*Cron::parse(fmt::format("{} {} * * *", time / one_minute % 60, time / one_hour)), std::move(zone));
  days.past_minute_ = time % one_minute;
  return days;
}

Micros Timetable::after(Micros instant) const {
  if (interval_ > 0) return instant - (instant % interval_ + interval_) % interval_ + interval_;
  return minute_after(instant - past_minute_) + past_minute_;
}

Micros Timetable::minute_after(Micros instant) const {
  if (!cron_.is_of_every_hour()) {
    for (Micros wall = wall_clock(zone_, instant);;) {
      wall = cron_.after(wall);
      if (const Micros session = instant_of(zone_, wall); session > instant) return session;
    }
  }
  // The zone's offset stays the same from `start` to `change`.
  for (Micros start = instant + 1;;) {
    const Micros offset = wall_clock(zone_, start) - start;
    const Micros session = cron_.after(start - 1 + offset) - offset;
    const std::optional<Micros> change = next_clock_change(zone_, start);
    if (!change || session < *change) return session;
    start = *change;
  }
}

// Steps back until it has passed a session, and then closes in on the last.
Micros Timetable::before(Micros instant) const {
  Micros step = one_second;
  while (after(instant - step) >= instant) step *= 2;
  Micros session = after(instant - step);
  for (; step >= one_second; step /= 2) {
    for (Micros later = 0; (later = after(session + step - 1)) < instant;) session = later;
  }
  return session;
}

std::string Timetable::signature() const {
  return interval_ > 0 ? std::to_string(interval_) : fmt::format("{} {} {}", cron_.signature(), past_minute_, zone_);
}

}  // namespace tidegate
