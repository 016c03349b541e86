#include "base/moment.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <map>

#include "base/text.h"
#include "base/zone.h"

namespace tidegate {
namespace {

using ValueOf = std::function<Result<std::string>(const std::string&)>;

constexpr const char* example = "write a chain such as moment(session_time).subtract(2, 'days').format('YYYY-MM-DD')";

std::unexpected<Error> wrong(std::string problem, std::string hint = example) {
  return fail(ErrorKind::config, std::move(problem), std::move(hint));
}

struct Call {
  std::string name;
  Names arguments;
};

// Reads name(argument, ...).name(...), where an argument is a whole number, text in quotes or a variable.
class ChainReader {
 public:
  ChainReader(std::string_view text, const ValueOf& value_of) : text_(text), value_of_(value_of) {}

  Result<std::vector<Call>> read() {
    std::vector<Call> calls;
    do {
      Call& call = calls.emplace_back(word());
      if (!take('(')) return unreadable();
      if (take(')')) continue;
      do call.arguments.push_back(TG_TRY(argument()));
      while (take(','));
      if (!take(')')) return unreadable();
    } while (take('.'));
    if (!trim(text_).empty()) return unreadable();
    return calls;
  }

 private:
  static std::unexpected<Error> unreadable() {
    return wrong("of JavaScript, only a chain of calls on moment() is understood");
  }

  bool take(char mark) {
    text_ = trim(text_);
    if (!text_.starts_with(mark)) return false;
    text_.remove_prefix(1);
    return true;
  }

  std::string word() {
    text_ = trim(text_);
    const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
    const std::string taken(text_.begin(), std::ranges::find_if_not(text_, is_part));
    text_.remove_prefix(taken.size());
    return taken;
  }

  Result<std::string> argument() {
    for (const char mark : {'\'', '"'}) {
      if (!take(mark)) continue;
      std::string inside(text_.substr(0, text_.find(mark)));
      if (inside.size() == text_.size() || inside.contains('\\')) return unreadable();
      text_.remove_prefix(inside.size() + 1);
      return inside;
    }
    const bool is_negative = take('-');
    std::string value = word();
    if (value.empty()) return unreadable();
    if (std::isdigit(static_cast<unsigned char>(value[0])) == 0) value = TG_TRY(value_of_(value));
    return !is_negative ? value : value.starts_with('-') ? value.substr(1) : "-" + value;
  }

  std::string_view text_;
  const ValueOf& value_of_;
};

struct Unit {
  Micros length = 0;  // For hours and less. Longer ones follow the calendar.
  int days = 0;
  int months = 0;
  int first_weekday = 0;
};

Result<Unit> unit_named(const std::string& name) {
  static const std::map<std::string, std::string> letters{
      {"y", "year"}, {"Q", "quarter"}, {"M", "month"},  {"w", "week"},   {"W", "isoweek"},
      {"d", "day"},  {"h", "hour"},    {"m", "minute"}, {"s", "second"}, {"ms", "millisecond"}};
  static const std::map<std::string, Unit> units{{"year", {.months = 12}}, {"quarter", {.months = 3}},
                                                 {"month", {.months = 1}}, {"week", {.days = 7}},
                                                 {"day", {.days = 1}},     {"isoweek", {.days = 7, .first_weekday = 1}},
                                                 {"hour", {one_hour}},     {"minute", {one_minute}},
                                                 {"second", {one_second}}, {"millisecond", {1000}}};
  std::string word = letters.contains(name) ? letters.at(name) : lower(name);
  if (word.ends_with('s')) word.pop_back();
  if (units.contains(word)) return units.at(word);
  return wrong("that is not a unit of time", "write years, quarters, months, weeks, days, hours, minutes or seconds");
}

// Day `day` of a month that is counted from January of the year 0, or its last day if it is shorter.
int64_t day_in(int64_t month, unsigned day) {
  const auto year_month = std::chrono::year(static_cast<int>(month / 12)) / static_cast<int>(month % 12 + 1);
  const std::chrono::day last = (year_month / std::chrono::last).day();
  return std::chrono::sys_days(year_month / std::min(std::chrono::day(day), last)).time_since_epoch().count();
}

struct Moment {
  Micros instant = 0;
  std::string zone;
  bool is_utc = false;  // As after utc(), which writes Z for the offset.

  Micros wall() const { return wall_clock(zone, instant); }
  CalendarDate date() const { return calendar_date(day_of(wall())); }
  int64_t month() const { return date().year * 12 + date().month - 1; }

  // As in JavaScript, a time that the clocks skip is read with the offset from before.
  void set_wall(Micros time) {
    instant = instant_of(zone, time);
    if (wall() != time) instant += time - (wall_clock(zone, instant - 1) + 1);
  }

  Result<void> add(int64_t count, const Unit& unit) {
    const Micros about = unit.length + unit.days * one_day + unit.months * (30 * one_day);
    const long double reached = static_cast<long double>(count) * about + instant;
    if (reached < earliest_time + 10'000 * one_day || reached > latest_time)
      return wrong("the result is not between the years 100 and 9999", "check the count and its unit");
    const Micros time_of_day = wall() - day_of(wall()) * one_day;
    if (unit.length > 0) instant += count * unit.length;
    if (unit.days > 0 && count != 0) set_wall(wall() + count * unit.days * one_day);
    if (unit.months > 0 && count != 0)
      set_wall(day_in(month() + count * unit.months, date().day) * one_day + time_of_day);
    return {};
  }

  void start(const Unit& unit) {
    const int64_t day = day_of(wall());
    if (unit.length > 0) instant -= (wall() - day * one_day) % unit.length;
    if (unit.days > 0) set_wall((day - weekday_of(day - unit.first_weekday) % unit.days) * one_day);
    if (unit.months > 0) set_wall(day_in(month() - month() % unit.months, 1) * one_day);
  }
};

Result<Moment> begin_chain(const Call& call, std::string_view zone) {
  const bool is_utc = call.name == "moment.utc";
  if ((call.name != "moment" && call.name != "moment.unix" && !is_utc) || call.arguments.size() > 1)
    return wrong("a chain starts with moment(time), moment.utc(time) or moment.unix(seconds)");
  Moment moment{.instant = now(), .zone = is_utc ? "UTC" : std::string(zone), .is_utc = is_utc};
  if (call.arguments.empty()) return moment;
  std::string text = call.arguments[0];
  const std::optional<int64_t> number = parse_integer(text);
  if (call.name == "moment.unix" && number) {
    moment.instant = 0;
    TG_TRY(moment.add(*number, {one_second}));
    return moment;
  }
  if (number && text.size() == 8) text = text.substr(0, 4) + "-" + text.substr(4, 2) + "-" + text.substr(6);
  const std::optional<ParsedTime> parsed = call.name == "moment.unix" ? std::nullopt : parse_timestamp(text);
  if (!parsed) {
    return wrong(fmt::format("{}() was given {}", call.name, text.empty() ? "an empty value" : "what is not a time"),
                 "moment() takes a date or an ISO 8601 time, and moment.unix() whole seconds");
  }
  moment.instant = parsed->time;
  if (!parsed->has_offset) moment.set_wall(parsed->time);
  return moment;
}

// False if it is not one of the calls that give a moment.
Result<bool> step(const Call& call, Moment& moment) {
  const Names& given = call.arguments;
  if ((call.name == "add" || call.name == "subtract") && (given.size() == 1 || given.size() == 2)) {
    const std::optional<int64_t> count = parse_integer(given[0]);
    if (!count || *count == INT64_MIN) return wrong(call.name + "() takes a whole number, and then its unit");
    TG_TRY(moment.add(call.name == "add" ? *count : -*count, TG_TRY(unit_named(given.size() == 2 ? given[1] : "ms"))));
  } else if ((call.name == "startOf" || call.name == "endOf") && given.size() == 1) {
    const Unit unit = TG_TRY(unit_named(given[0]));
    moment.start(unit);
    if (call.name == "startOf") return true;
    TG_TRY(moment.add(1, unit));
    moment.start(unit);
    moment.instant -= 1000;
  } else if (call.name == "utc" && given.empty()) {
    moment = {.instant = moment.instant, .zone = "UTC", .is_utc = true};
  } else if (call.name == "tz" && given.size() == 1) {
    if (!is_time_zone(given[0])) return wrong("tz() was given an unknown time zone", "write one such as Europe/Berlin");
    moment = {.instant = moment.instant, .zone = given[0]};
  } else {
    return call.name == "clone" && given.empty();
  }
  return true;
}

Result<std::string> end_chain(const Call& call, const Moment& moment) {
  if (call.name == "format" && call.arguments.size() == 1)
    return format_moment(moment.instant, moment.zone, call.arguments[0]);
  if (call.arguments.empty()) {
    if (call.name == "format")
      return format_moment(moment.instant, moment.zone,
                           moment.is_utc ? "YYYY-MM-DDTHH:mm:ss[Z]" : "YYYY-MM-DDTHH:mm:ssZ");
    if (call.name == "toISOString") return format_moment(moment.instant, "UTC", "YYYY-MM-DDTHH:mm:ss.SSS[Z]");
    if (call.name == "daysInMonth") return std::to_string(calendar_date(day_in(moment.month(), 31)).day);
    if (call.name == "month") return std::to_string(moment.date().month - 1);
    static const std::map<std::string, std::string> formats{{"unix", "X"},       {"valueOf", "x"}, {"year", "YYYY"},
                                                            {"date", "D"},       {"day", "d"},     {"hour", "H"},
                                                            {"isoWeekday", "E"}, {"minute", "m"}};
    if (formats.contains(call.name)) return format_moment(moment.instant, moment.zone, formats.at(call.name));
  }
  return wrong(
      fmt::format("{}() with {} is not among the calls on a moment that are understood", printable(call.name),
                  counted(std::ssize(call.arguments), "argument")),
      "there are add, subtract, startOf, endOf, utc and tz; and last, format, toISOString, unix and daysInMonth");
}

}  // namespace

bool is_moment_chain(std::string_view text) {
  text = trim(text);
  return (text.starts_with("moment.") || text.starts_with("moment(") || text.starts_with("moment ")) &&
         text.contains('(');
}

Names variables_of_moment(std::string_view chain) {
  Names names;
  const ValueOf note = [&](const std::string& name) -> Result<std::string> { return names.emplace_back(name); };
  std::ignore = ChainReader(chain, note).read();  // What is wrong with it shows when it is evaluated.
  return names;
}

Result<void> check_moment(std::string_view chain) {
  const ValueOf anything = [](const std::string&) -> Result<std::string> { return ""; };
  return ChainReader(chain, anything).read().transform([](const std::vector<Call>&) {});
}

Result<std::string> evaluate_moment(std::string_view chain, std::string_view zone, const ValueOf& value_of) {
  const std::vector<Call> calls = TG_TRY(ChainReader(chain, value_of).read());
  Moment moment = TG_TRY(begin_chain(calls[0], zone));
  for (size_t i = 1; i < calls.size(); ++i) {
    if (TG_TRY(step(calls[i], moment))) continue;
    std::string value = TG_TRY(end_chain(calls[i], moment));
    if (i + 1 < calls.size()) return wrong(fmt::format("nothing can follow {}()", calls[i].name));
    return value;
  }
  return wrong("the chain gives a moment, and not text",
               "end it with .format('YYYY-MM-DD'), .toISOString() or .unix()");
}

}  // namespace tidegate
