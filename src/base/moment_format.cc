#include <fmt/format.h>

#include <array>

#include "base/moment.h"
#include "base/text.h"
#include "base/zone.h"

namespace tidegate {
namespace {

constexpr std::array<std::string_view, 12> months{"January",   "February", "March",    "April",
                                                  "May",       "June",     "July",     "August",
                                                  "September", "October",  "November", "December"};
constexpr std::array<std::string_view, 7> weekdays{"Sunday",   "Monday", "Tuesday", "Wednesday",
                                                   "Thursday", "Friday", "Saturday"};

// Any other letter stands for itself, as the T of ISO 8601 does.
constexpr std::string_view token_letters = "AaDdEeGgHhkLlMmNQSsWwXxYyZz";

std::optional<std::string> token_text(std::string_view token, Micros instant, Micros wall) {
  const int64_t day = day_of(wall);
  const CalendarDate date = calendar_date(day);
  const Micros time = wall - day * one_day;
  const int64_t weekday = weekday_of(day);
  const auto padded = [&](int64_t number) { return fmt::format("{:0{}}", number, token.size()); };

  if (token == "YYYY") return padded(date.year);
  if (token == "YY") return padded(date.year % 100);
  if (token == "Q") return padded((date.month + 2) / 3);
  if (token == "M" || token == "MM") return padded(date.month);
  if (token == "MMM" || token == "MMMM")
    return std::string(months.at(date.month - 1).substr(0, token == "MMM" ? 3 : 9));
  if (token == "D" || token == "DD") return padded(date.day);
  if (token == "d") return padded(weekday);
  if (token == "E") return padded(weekday == 0 ? 7 : weekday);
  if (token == "ddd" || token == "dddd") return std::string(weekdays.at(weekday).substr(0, token == "ddd" ? 3 : 9));
  if (token == "H" || token == "HH") return padded(time / one_hour);
  if (token == "h" || token == "hh") return padded((time / one_hour + 11) % 12 + 1);
  if (token == "A") return time < 12 * one_hour ? "AM" : "PM";
  if (token == "a") return time < 12 * one_hour ? "am" : "pm";
  if (token == "m" || token == "mm") return padded(time / one_minute % 60);
  if (token == "s" || token == "ss") return padded(time / one_second % 60);
  if (token[0] == 'S' && token.size() <= 9) return fmt::format("{:06}000", time % one_second).substr(0, token.size());
  if (token == "X") return padded(floor_divide(instant, one_second));
  if (token == "x") return padded(floor_divide(instant, 1000));
  if (token != "Z" && token != "ZZ") return std::nullopt;
  const int64_t minutes = std::abs(wall - instant) / one_minute;
  return fmt::format("{}{:02}{}{:02}", wall < instant ? '-' : '+', minutes / 60, token == "Z" ? ":" : "", minutes % 60);
}

}  // namespace

Result<std::string> format_moment(Micros instant, std::string_view zone, std::string_view format) {
  const Micros wall = wall_clock(zone, instant);
  std::string text;
  while (!format.empty()) {
    size_t length = 1;
    if (format[0] == '[' && format.contains(']')) {
      length = format.find(']') + 1;
      text += format.substr(1, length - 2);
    } else if (token_letters.contains(format[0])) {
      length = std::min(format.find_first_not_of(format[0]), format.size());
      if (format.substr(length).starts_with('o')) ++length;  // An ordinal, as in Do.
      const std::optional<std::string> part = token_text(format.substr(0, length), instant, wall);
      if (!part) {
        return fail(ErrorKind::config, fmt::format("format() cannot write {}", quote(format.substr(0, length))),
                    "use YYYY, MM, DD, HH, mm, ss, SSS, Z, X or their like, and put other text in [ ]");
      }
      text += *part;
    } else {
      text += format[0];
    }
    format.remove_prefix(length);
  }
  return text;
}

}  // namespace tidegate
