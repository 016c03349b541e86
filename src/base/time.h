#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tidegate {

// A length of time, or a time as its distance from 1970-01-01 00:00 in the proleptic Gregorian calendar.
using Micros = int64_t;

inline constexpr Micros one_second = 1'000'000;
inline constexpr Micros one_minute = 60 * one_second;
inline constexpr Micros one_hour = 60 * one_minute;
inline constexpr Micros one_day = 24 * one_hour;

// The first instant of year 1 and the last of year 9999: the range that every reader can show.
inline constexpr Micros earliest_time = -719'162 * one_day;
inline constexpr Micros latest_time = 2'932'897 * one_day - 1;

Micros now();
Micros steady_now();  // For measuring; unrelated to the calendar.

constexpr int64_t floor_divide(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

int64_t day_of(Micros time);  // Rounds down, also before 1970.

// Sunday is 0, and 1970 began on a Thursday.
constexpr int64_t weekday_of(int64_t day) { return ((day + 4) % 7 + 7) % 7; }

struct CalendarDate {
  int64_t year = 0;
  unsigned month = 0;  // From 1, as is the day.
  unsigned day = 0;
};

CalendarDate calendar_date(int64_t days);

struct ParsedTime {
  Micros time = 0;  // In UTC if the text gave an offset, else as written.
  bool has_offset = false;
  bool exact = true;  // False if digits beyond microseconds were cut off.
};

// ISO 8601 as databases write it: a date, then optionally "T" or a space, a time and an offset.
std::optional<ParsedTime> parse_timestamp(std::string_view text);
std::optional<ParsedTime> parse_time_of_day(std::string_view text);

// Numbers with the units ms, s, m, h, d and w, as in "10m" or "1h30m". At most 1,000 years.
std::optional<Micros> parse_duration(std::string_view text);

std::string format_date(int64_t days);                            // 2026-04-27
std::string format_time_of_day(Micros time);                      // 05:59:48, with a fraction if it has one
std::string format_timestamp(Micros time, char separator = 'T');  // 2026-04-27T05:59:48
std::string format_instant(Micros time);                          // 2026-04-27T05:59:48Z
std::string format_duration(Micros length);                       // 0.4s, 12s, 3m 05s, 2h 10m

}  // namespace tidegate
