#include "sources/files/spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "sources/parse_value.h"

namespace tidegate {
namespace {

using namespace std::string_view_literals;

constexpr size_t longest_value = 100;
constexpr std::array spaces{" "sv, "\u00A0"sv, "\u202F"sv};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

bool take(std::string_view& text, std::string_view word) {
  const bool found = text.starts_with(word);
  text.remove_prefix(found ? word.size() : 0);
  return found;
}

std::string_view take_while(std::string_view& text, bool (*wanted)(char)) {
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, wanted));
  text.remove_prefix(taken.size());
  return taken;
}

bool take_space(std::string_view& text) {
  return std::ranges::any_of(spaces, [&](std::string_view space) { return take(text, space); });
}

// The digits after the first group of 1,234,567 or 12,34,567. What ends in a group of another size is no number.
bool take_groups(std::string_view& text, char point, std::string& out) {
  const std::array marks{point == '.' ? ","sv : "."sv, "'"sv, "\u2019"sv, spaces[1], spaces[2], spaces[0]};
  const auto* mark = std::ranges::find_if(marks, [&](std::string_view one) { return text.starts_with(one); });
  if (mark == marks.end()) return true;
  size_t last = 0;
  while (take(text, *mark)) {
    const std::string_view group = take_while(text, is_digit);
    if (group.size() != 3 && (group.size() != 2 || *mark != "," || last == 3)) return false;
    last = group.size();
    out += group;
  }
  // Telephone numbers have such spaces and dots too.
  return last == 3 && (*mark != " " || text.starts_with(point));
}

// A leading zero or plus is a code's, as is the 12E3 that some take for 12,000.
bool respell_number(std::string_view text, char point, std::string& out) {
  out = take(text, "-") || take(text, "\u2212") ? "-" : "";
  const std::string_view first = take_while(text, is_digit);
  if (first.size() > 1 && first[0] == '0') return false;
  out += first.empty() ? "0" : first;
  if (!first.empty() && first.size() <= 3 && first != "0" && !take_groups(text, point, out)) return false;
  const bool has_point = take(text, {&point, 1});
  const std::string_view fraction = take_while(text, is_digit);
  if (has_point ? fraction.empty() : first.empty()) return false;
  if (has_point) out.append(".").append(fraction);
  if (text.empty()) return has_point || parse_integer(out).has_value();
  out += text;
  if (!take(text, "e") && !take(text, "E")) return false;
  return (take(text, "+") || take(text, "-") || has_point) && !take_while(text, is_digit).empty() && text.empty();
}

// As 192.168.100.101, which is also a number with groups.
bool is_ip_address(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '.');
  return parts.size() == 4 && std::ranges::all_of(parts, [](std::string_view part) {
           return is_digit(part[0]) && parse_integer(part).value_or(256) < 256;
         });
}

// 0 if it names none.
int month_named(std::string_view word) {
  static constexpr std::array months{"january"sv, "february"sv, "march"sv,     "april"sv,   "may"sv,      "june"sv,
                                     "july"sv,    "august"sv,   "september"sv, "october"sv, "november"sv, "december"sv};
  const std::string name = lower(word);
  const auto* found = std::ranges::find_if(months, [&](std::string_view month) {
    return month == name || month.substr(0, 3) == name || (name == "sept" && month == "september");
  });
  return found == months.end() ? 0 : static_cast<int>(found - months.begin()) + 1;
}

// Appends what follows a date, as ISO 8601 has it.
bool respell_clock(std::string_view text, std::string& out) {
  if (text.empty()) return true;
  take(text, ",");
  if (!take(text, "T") && !take_space(text)) return false;
  take_space(text);
  const std::string_view hours = take_while(text, is_digit);
  const std::string_view more = take_while(text, [](char c) { return is_digit(c) || c == ':' || c == '.'; });
  if (hours.empty() || hours.size() > 2) return false;
  int64_t hour = *parse_integer(hours);
  take_space(text);
  if (const std::string half = lower(text.substr(0, 2)); half == "am" || half == "pm") {
    if (hour < 1 || hour > 12) return false;
    hour = hour % 12 + (half == "pm" ? 12 : 0);
    text.remove_prefix(2);
  }
  out += fmt::format("T{:02}{}{}", hour, more, text);
  return true;
}

bool respell_date(std::string_view text, Spelling spelling, std::string& out, bool& has_short_year) {
  std::array<std::string_view, 3> parts;
  std::array<std::string_view, 2> marks;
  for (size_t i = 0; i < 3; ++i) {
    parts.at(i) = take_while(text, !text.empty() && is_digit(text[0]) ? is_digit : is_letter);
    if (parts.at(i).empty()) return false;
    if (i < 2) marks.at(i) = take_while(text, [](char c) { return "/-., "sv.contains(c); });
  }
  auto [day, month, year] = parts;
  const bool is_named = !is_digit(day[0]) || !is_digit(month[0]);
  if (!is_named && (marks[0] != marks[1] || !std::ranges::contains(std::array{"/"sv, "-"sv, "."sv, ". "sv}, marks[0])))
    return false;
  // Those who write dots put the day first.
  const DateOrder order = marks[0].starts_with('.') && !spelling.order_is_set ? DateOrder::dmy : spelling.order;
  if (!is_digit(day[0])) {
    std::swap(day, month);
  } else if (day.size() == 4 || (order == DateOrder::ymd && year.size() != 4)) {
    std::swap(day, year);
  } else if (!is_named && order != DateOrder::dmy) {
    if (order == DateOrder::ymd) return false;
    std::swap(day, month);
  }
  has_short_year = year.size() == 2;
  // 1.2.24 is a version.
  if (!is_named && has_short_year && marks[0] != "/" && (day.size() != 2 || month.size() != 2)) return false;
  const int64_t month_number = is_named ? month_named(month) : month.size() <= 2 ? *parse_integer(month) : 0;
  if (!is_digit(day[0]) || day.size() > 2 || !is_digit(year[0]) || (year.size() != 4 && !has_short_year)) return false;
  out = fmt::format("{}{}-{:02}-{:0>2}", !has_short_year ? "" : year < "69" ? "20" : "19", year, month_number, day);
  return respell_clock(text, out);
}

}  // namespace

bool is_plain_number(std::string_view cell) {
  const std::string_view all = cell;
  take(cell, "-");
  const std::string_view whole = take_while(cell, is_digit);
  if (whole.empty() || (whole[0] == '0' && whole.size() > 1)) return false;
  if (cell.empty()) return whole.size() < 19 || parse_integer(all);
  return take(cell, ".") && !take_while(cell, is_digit).empty() && cell.empty();
}

bool is_null_word(std::string_view cell) {
  static constexpr std::array words{"NULL"sv, "null"sv, "Null"sv, "\\N"sv,  "NA"sv,    "N/A"sv,
                                    "n/a"sv,  "#N/A"sv, "None"sv, "<NA>"sv, "(null)"sv};
  return cell.size() <= 6 ? std::ranges::contains(words, cell) : cell[0] == '0' && is_zero_date(cell);
}

Reading read_cell(std::string_view cell, Spelling spelling, bool zoned, std::string& scratch) {
  cell = trim(cell);
  if (cell.empty() || is_null_word(cell)) return {Evidence::null_word, cell};
  if (cell.size() > longest_value) return {.text = cell};
  if (const Evidence::Kind kind = kind_of_iso(cell, zoned); kind != Evidence::text) return {kind, cell};
  if (respell_number(cell, spelling.point, scratch)) {
    const bool is_address = spelling.point == ',' && !spelling.point_is_set && is_ip_address(cell);
    return is_address ? Reading{.text = cell} : Reading{Evidence::fraction, scratch};
  }
  if (cell.size() <= 5 && (lower(cell) == "true" || lower(cell) == "false")) return {Evidence::boolean, cell};
  if (std::ranges::contains(std::array{"NaN"sv, "nan"sv, "Infinity"sv, "-Infinity"sv, "inf"sv, "-inf"sv}, cell))
    return {Evidence::non_finite, cell};
  bool has_short_year = false;
  if (!respell_date(cell, spelling, scratch, has_short_year)) return {.text = cell};
  const Evidence::Kind kind = kind_of_iso(scratch, zoned);
  return {kind, kind == Evidence::text ? cell : scratch, has_short_year && kind != Evidence::text};
}

}  // namespace tidegate
