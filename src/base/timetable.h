#pragma once

#include <string>

#include "base/cron.h"

namespace tidegate {

// From one instant up to, and without, another.
struct Span {
  Micros from = 0;
  Micros to = 0;

  bool operator==(const Span&) const = default;
};

// The instants of a schedule's sessions, which are whole seconds.
//
// A cron expression for every hour follows the instants: a day on which the clocks change has 23 or 25 hourly
// sessions. Any other follows the wall clock: a time that is skipped becomes the instant of the change, and one that
// is repeated counts the first time.
class Timetable {
 public:
  // Every midnight. `zone` must be known.
  explicit Timetable(std::string zone = "UTC");
  Timetable(const Cron& cron, std::string zone);

  // At each multiple of `interval` since 1970.
  Timetable(Micros interval, std::string zone);

  // Every day at the time that clocks show at `instant`.
  static Timetable daily(Micros instant, std::string zone);

  const std::string& zone() const { return zone_; }

  Micros after(Micros instant) const;
  Micros before(Micros instant) const;
  Micros at_or_before(Micros instant) const { return before(instant + 1); }

  // The same for timetables that have the same sessions.
  std::string signature() const;

 private:
  Micros minute_after(Micros instant) const;

  Cron cron_;
  Micros past_minute_ = 0;
  Micros interval_ = 0;  // Unless 0, it takes the place of `cron_`.
  std::string zone_;
};

}  // namespace tidegate
