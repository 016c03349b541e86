#include "base/time.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <chrono>
#include <cstring>

#include "base/text.h"

namespace tidegate {
namespace {

// std::chrono's years end at 32,767, and databases' do not. The calendar repeats every 400 years.
constexpr int64_t days_in_400_years = 146'097;

Micros time_within_day(Micros time) { return (time % one_day + one_day) % one_day; }

// Consumes text from the front.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }
  bool at_digit() const { return !done() && rest_[0] >= '0' && rest_[0] <= '9'; }

  bool take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  std::optional<int64_t> digits(int least, int most) {
    int64_t value = 0;
    int count = 0;
    for (; count < most && at_digit(); ++count, rest_.remove_prefix(1)) value = value * 10 + (rest_[0] - '0');
    return count >= least ? std::optional(value) : std::nullopt;
  }

 private:
  std::string_view rest_;
};

std::optional<int64_t> scan_date(Scanner& in, bool before_christ) {
  const auto written_year = in.digits(4, 7);
  const auto month = in.take("-") ? in.digits(2, 2) : std::nullopt;
  const auto day = in.take("-") ? in.digits(2, 2) : std::nullopt;
  if (!written_year || !month || !day) return std::nullopt;
  const int64_t year = before_christ ? 1 - *written_year : *written_year;
  const int64_t cycles = floor_divide(year, 400);
  const auto date =
      std::chrono::year(static_cast<int>(year - cycles * 400)) / static_cast<int>(*month) / static_cast<int>(*day);
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count() + cycles * days_in_400_years;
}

std::optional<ParsedTime> scan_clock(Scanner& in) {
  const auto hour = in.digits(2, 2);
  const auto minute = in.take(":") ? in.digits(2, 2) : std::nullopt;
  const bool has_seconds = in.take(":");
  const auto second = has_seconds ? in.digits(2, 2) : 0;
  if (!hour || !minute || !second || *hour > 23 || *minute > 59 || *second > 59) return std::nullopt;
  ParsedTime clock{.time = *hour * one_hour + *minute * one_minute + *second * one_second};
  if (has_seconds && in.take(".")) {
    if (!in.at_digit()) return std::nullopt;
    for (Micros worth = one_second / 10; in.at_digit(); worth /= 10) {
      const int64_t digit = *in.digits(1, 1);
      clock.time += digit * worth;
      if (worth == 0 && digit != 0) clock.exact = false;
    }
  }
  return clock;
}

std::optional<Micros> scan_offset(Scanner& in) {
  in.take(" ");
  if (in.done() || in.take("Z") || in.take("z") || in.take("UTC")) return 0;
  const bool west = in.take("-");
  if (!west && !in.take("+")) return std::nullopt;
  const auto hours = in.digits(2, 2);
  if (!hours || *hours > 23) return std::nullopt;
  Micros offset = *hours * one_hour;
  for (const Micros unit : {one_minute, one_second}) {
    if (!in.take(":") && !in.at_digit()) break;
    const auto count = in.digits(2, 2);
    if (!count || *count > 59) return std::nullopt;
    offset += *count * unit;
  }
  return west ? -offset : offset;
}

// Eight bytes in the form of `shape`, whose zeros stand for digits.
class DigitPairs {
 public:
  DigitPairs(const char* text, std::string_view shape, uint64_t digit_bytes) {
    const uint64_t values = little_endian(text) ^ little_endian(shape.data());
    // A digit's value overflows into its top bit if it is above 9, and any other byte's if it is above 0.
    const uint64_t room = 0x7F7F7F7F7F7F7F7F - (digit_bytes & 0x0909090909090909);
    misfits_ = (values | (values + room)) & 0x8080808080808080;
    pairs_ = values * 10 + (values >> 8);
  }

  bool fit() const { return misfits_ == 0; }
  unsigned at(int byte) const { return pairs_ >> (8 * byte) & 0xFF; }

 private:
  static uint64_t little_endian(const char* bytes) {
    static_assert(std::endian::native == std::endian::little);
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  uint64_t misfits_;
  uint64_t pairs_;
};

// "2026-04-27 05:59:48", as nearly every time in a file starts, read with no branch for each character.
std::optional<Micros> usual_time(std::string_view text) {
  if (text.size() < 19) [[unlikely]]
    return std::nullopt;
  const DigitPairs start(text.data(), "0000-00-", 0x00FFFF00FFFFFFFF);
  const DigitPairs end(text.data() + 2, "00-00-00", 0xFFFF00FFFF00FFFF);
  const DigitPairs clock(text.data() + 11, "00:00:00", 0xFFFF00FFFF00FFFF);
  const auto date = std::chrono::year(static_cast<int>(start.at(0) * 100 + start.at(2))) /
                    std::chrono::month(end.at(3)) / std::chrono::day(end.at(6));
  if (!start.fit() || !end.fit() || !clock.fit() || (text[10] != ' ' && text[10] != 'T') || clock.at(0) > 23 ||
      clock.at(3) > 59 || clock.at(6) > 59 || !date.ok()) [[unlikely]]
    return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count() * one_day +
         (clock.at(0) * 3600 + clock.at(3) * 60 + clock.at(6)) * one_second;
}

template <typename Clock>
Micros read_clock() {
  return std::chrono::duration_cast<std::chrono::microseconds>(Clock::now().time_since_epoch()).count();
}

}  // namespace

Micros now() { return read_clock<std::chrono::system_clock>(); }

Micros steady_now() { return read_clock<std::chrono::steady_clock>(); }

int64_t day_of(Micros time) { return floor_divide(time, one_day); }

std::optional<ParsedTime> parse_timestamp(std::string_view text) {
  if (const auto usual = usual_time(text)) [[likely]] {
    const std::string_view rest = text.substr(19);
    if (rest.empty() || rest == "Z" || rest == "+00" || rest == "+00:00") return ParsedTime{*usual, !rest.empty()};
  }
  const bool before_christ = text.ends_with(" BC");
  Scanner in(before_christ ? text.substr(0, text.size() - 3) : text);
  const auto days = scan_date(in, before_christ);
  if (!days) return std::nullopt;
  ParsedTime parsed;
  if (!in.done()) {
    const auto clock = in.take("T") || in.take(" ") ? scan_clock(in) : std::nullopt;
    const bool has_offset = !in.done();
    const auto offset = scan_offset(in);
    if (!clock || !offset || !in.done()) return std::nullopt;
    parsed = {.time = clock->time - *offset, .has_offset = has_offset, .exact = clock->exact};
  }
  Micros midnight = 0;
  if (__builtin_mul_overflow(*days, one_day, &midnight)) return std::nullopt;
  if (__builtin_add_overflow(midnight, parsed.time, &parsed.time)) return std::nullopt;
  return parsed;
}

std::optional<ParsedTime> parse_time_of_day(std::string_view text) {
  Scanner in(text);
  const auto clock = scan_clock(in);
  return in.done() ? clock : std::nullopt;
}

std::optional<Micros> parse_duration(std::string_view text) {
  constexpr Micros longest = 365'250 * one_day;
  constexpr std::array<std::pair<std::string_view, Micros>, 6> units{
      {{"ms", 1000}, {"s", one_second}, {"m", one_minute}, {"h", one_hour}, {"d", one_day}, {"w", 7 * one_day}}};
  Scanner in(trim(text));
  Micros total = 0;
  do {
    const auto count = in.digits(1, 15);
    in.take(" ");
    Micros unit = 0;
    for (const auto& [name, length] : units) {
      if (unit == 0 && in.take(name)) unit = length;
    }
    if (!count || unit == 0 || *count > (longest - total) / unit) return std::nullopt;
    total += *count * unit;
    in.take(" ");
  } while (!in.done());
  return total;
}

CalendarDate calendar_date(int64_t days) {
  const int64_t cycles = floor_divide(days, days_in_400_years);
  const std::chrono::year_month_day date(std::chrono::sys_days(std::chrono::days(days - cycles * days_in_400_years)));
  return {static_cast<int>(date.year()) + cycles * 400, unsigned{date.month()}, unsigned{date.day()}};
}

std::string format_date(int64_t days) {
  const CalendarDate date = calendar_date(days);
  return fmt::format("{}{:04}-{:02}-{:02}", date.year < 0 ? "-" : "", std::abs(date.year), date.month, date.day);
}

std::string format_time_of_day(Micros time) {
  std::string out =
      fmt::format("{:02}:{:02}:{:02}", time / one_hour, time % one_hour / one_minute, time % one_minute / one_second);
  if (time % one_second != 0) out += fmt::format(".{:06}", time % one_second);
  return out;
}

std::string format_timestamp(Micros time, char separator) {
  return format_date(day_of(time)) + separator + format_time_of_day(time_within_day(time));
}

std::string format_instant(Micros time) { return format_timestamp(time) + "Z"; }

std::string format_duration(Micros length) {
  if (length < 10 * one_second) return fmt::format("{:.1f}s", static_cast<double>(length) / one_second);
  if (length < one_minute) return fmt::format("{}s", length / one_second);
  if (length < one_hour) return fmt::format("{}m {:02}s", length / one_minute, length % one_minute / one_second);
  if (length < 2 * one_day) return fmt::format("{}h {:02}m", length / one_hour, length % one_hour / one_minute);
  return fmt::format("{}d {}h", length / one_day, length % one_day / one_hour);
}

}  // namespace tidegate
