#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/time.h"

namespace tidegate {

// The minutes that a cron expression matches on a wall clock. It knows nothing of zones.
class Cron {
 public:
  // If both the day of the month and the weekday are given, Unix needs either to match, and Digdag both.
  enum class Dialect { crontab, digdag };

  // Five fields, or a word such as @daily. Fails with ErrorKind::config, also for one that matches no date at all.
  static Result<Cron> parse(std::string_view text, Dialect dialect = Dialect::crontab);

  // The first match that is later than `wall`.
  Micros after(Micros wall) const;

  bool is_of_every_hour() const { return hours_.count() == 24; }

  // The same for all expressions that match alike.
  std::string signature() const;

 private:
  using Field = std::bitset<64>;

  bool matches_day(int64_t day) const;
  std::optional<Micros> search(Micros wall) const;

  Field minutes_, hours_, days_, months_, weekdays_;  // Day 32 is the last of a month, and weekday 0 is Sunday.
  bool either_day_ = false;
};

}  // namespace tidegate
