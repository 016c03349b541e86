#include "base/cron.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"

namespace tidegate {
namespace {

constexpr int last_day = 32;

// The longest wait for a date that exists: 29 February on one weekday, across a century that has no leap day.
constexpr int64_t most_days_between = int64_t{41} * 366;

struct Range {
  const char* name;
  int least, most;
  std::string_view words;  // Three letters for each value, from `least` on.
};

constexpr std::array<Range, 5> ranges{{{"minute", 0, 59},
                                       {"hour", 0, 23},
                                       {"day", 1, 31},
                                       {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
                                       {"weekday", 0, 7, "sunmontuewedthufrisat"}}};

std::optional<int> parse_value(std::string_view text, const Range& range) {
  for (size_t i = 0; i < range.words.size(); i += 3) {
    if (text == range.words.substr(i, 3)) return range.least + static_cast<int>(i / 3);
  }
  const std::optional<int64_t> number = parse_integer(text);
  return number && *number >= range.least && *number <= range.most ? std::optional<int>(*number) : std::nullopt;
}

// One of *, a, a-b and L, with an optional /step.
bool add_part(std::string_view part, const Range& range, std::bitset<64>& field) {
  if (part == "l" && range.most == 31) return field.set(last_day).any();
  const std::vector<std::string_view> stepped = split(part, '/');
  const std::vector<std::string_view> ends = split(stepped[0], '-');
  const int64_t step = stepped.size() == 2 ? parse_integer(stepped[1]).value_or(0) : 1;
  if (stepped.size() > 2 || ends.size() > 2 || step < 1) return false;
  const bool is_all = stepped[0] == "*" || stepped[0] == "?";
  const std::optional<int> first = is_all ? range.least : parse_value(ends[0], range);
  const std::optional<int> last =
      is_all || (ends.size() == 1 && stepped.size() == 2) ? range.most : parse_value(ends.back(), range);
  if (!first || !last) return false;
  // A range such as 22-2 or fri-mon wraps round.
  const int cycle = range.most == 7 ? 7 : range.most - range.least + 1;
  const int length = *last >= *first ? *last - *first : *last - *first + cycle;
  for (int i = 0; i <= length; ++i) {
    if (i % step == 0) field.set(range.least + (*first - range.least + i) % cycle);
  }
  return true;
}

std::string spelled_out(std::string_view text) {
  static const std::map<std::string, std::string> words{
      {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"}, {"@monthly", "0 0 1 * *"}, {"@weekly", "0 0 * * 0"},
      {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@hourly", "0 * * * *"}};
  std::string spelled = lower(trim(text));
  std::ranges::replace(spelled, '\t', ' ');
  return words.contains(spelled) ? words.at(spelled) : spelled;
}

}  // namespace

Result<Cron> Cron::parse(std::string_view text, Dialect dialect) {
  const auto wrong = [&](std::string_view problem) {
    return fail(ErrorKind::config, fmt::format("the cron expression {} {}", quote(text), problem),
                R"(write minute, hour, day, month and weekday, as in "0 6 * * 1-5", or a word such as @daily)");
  };
  const std::string spelled = spelled_out(text);
  std::vector<std::string_view> words = split(spelled, ' ');
  std::erase(words, "");
  if (words.size() != ranges.size()) return wrong("does not have five fields");

  Cron cron;
  const std::array fields{&cron.minutes_, &cron.hours_, &cron.days_, &cron.months_, &cron.weekdays_};
  for (size_t i = 0; i < ranges.size(); ++i) {
    const Range& range = ranges.at(i);
    for (const std::string_view part : split(words[i], ',')) {
      if (!add_part(part, range, *fields.at(i)))
        return wrong(
            fmt::format("has {} for a {}, which is from {} to {}", quote(part), range.name, range.least, range.most));
    }
  }
  const auto is_open = [](std::string_view word) { return word.starts_with('*') || word == "?"; };
  cron.either_day_ = dialect == Dialect::crontab && !is_open(words[2]) && !is_open(words[4]);
  if (!cron.search(0)) return wrong("matches no date");
  return cron;
}

bool Cron::matches_day(int64_t day) const {
  const CalendarDate date = calendar_date(day);
  const bool by_date = days_[date.day] || (days_[last_day] && calendar_date(day + 1).day == 1);
  const bool by_weekday = weekdays_[weekday_of(day)];
  return months_[date.month] && (either_day_ ? by_date || by_weekday : by_date && by_weekday);
}

std::optional<Micros> Cron::search(Micros wall) const {
  const int64_t first_day = day_of(wall);
  int64_t minute = (wall - first_day * one_day) / one_minute + 1;
  for (int64_t day = first_day; day < first_day + most_days_between; ++day, minute = 0) {
    if (!matches_day(day)) continue;
    for (; minute < one_day / one_minute; ++minute) {
      if (!hours_[minute / 60]) minute += 59 - minute % 60;
      if (hours_[minute / 60] && minutes_[minute % 60]) return day * one_day + minute * one_minute;
    }
  }
  return std::nullopt;
}

Micros Cron::after(Micros wall) const { return search(wall).value_or(latest_time); }

std::string Cron::signature() const {
  return fmt::format("{:x} {:x} {:x} {:x} {:x} {}", minutes_.to_ullong(), hours_.to_ullong(), days_.to_ullong(),
                     months_.to_ullong(), weekdays_.to_ullong(), either_day_);
}

}  // namespace tidegate
