#include "sources/parse_value.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <charconv>
#include <limits>

#include "base/decimal.h"
#include "base/text.h"
#include "base/time.h"

namespace tidegate {
namespace {

using Id = arrow::Type;

// Digits with an optional sign and point, as nearly all numbers are: read with no allocation.
struct ShortNumber {
  int64_t unscaled = 0;
  int digits = 0;
  int scale = 0;

  static std::optional<ShortNumber> parse(std::string_view text) {
    const bool negative = text.starts_with('-');
    text.remove_prefix(negative ? 1 : 0);
    if (text.size() > 18) return std::nullopt;
    ShortNumber number;
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] >= '0' && text[i] <= '9') {
        number.unscaled = number.unscaled * 10 + (text[i] - '0');
        ++number.digits;
      } else if (text[i] == '.' && number.scale == 0 && i + 1 < text.size()) {
        number.scale = static_cast<int>(text.size() - i - 1);
      } else {
        return std::nullopt;
      }
    }
    if (negative) number.unscaled = -number.unscaled;
    return number.digits > 0 ? std::optional(number) : std::nullopt;
  }
};

template <typename Float>
bool comes_back(std::string_view text, Float value) {
  const auto plain = ShortNumber::parse(text);
  if (plain && plain->digits <= std::numeric_limits<Float>::digits10) return true;
  const std::string printed = fmt::to_string(value);
  return printed == text || ExactNumber::parse(text) == ExactNumber::parse(printed);
}

Misfit parse_boolean(ColumnBuilder& column, std::string_view text) {
  if (text == "true" || text == "false") {
    column.append(text.size() == 4);
    return nullptr;
  }
  const std::string word = lower(text);
  const bool yes = word == "1" || word == "t" || word == "true";
  if (!yes && word != "0" && word != "f" && word != "false") return "is not true, false, 1 or 0";
  column.append(yes);
  return nullptr;
}

template <typename Int>
Misfit parse_whole(ColumnBuilder& column, std::string_view text) {
  Int plain = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), plain);
  if (error == std::errc() && end == text.data() + text.size()) {
    column.append(plain);
    return nullptr;
  }
  const auto number = ExactNumber::parse(text);
  if (!number) return "is not a number";
  if (number->exponent < 0) return "is not a whole number";
  const auto value = number->unscaled(max_decimal_digits, 0);
  if (!value || *value < std::numeric_limits<Int>::min() || *value > std::numeric_limits<Int>::max()) {
    return "is out of range";
  }
  column.append(static_cast<Int>(*value));
  return nullptr;
}

template <typename Float>
Misfit parse_float(ColumnBuilder& column, std::string_view text, bool may_round) {
  Float value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) return "is out of range";
  if (error != std::errc() || end != text.data() + text.size()) return "is not a number";
  column.append(value);
  if (comes_back(text, value)) return nullptr;
  return may_round ? column.count_rounding() : "would be rounded";
}

Misfit parse_decimal(ColumnBuilder& column, std::string_view text) {
  const auto plain = ShortNumber::parse(text);
  if (plain && plain->scale <= column.scale() && plain->digits - plain->scale <= column.precision() - column.scale()) {
    column.append(plain->unscaled * power_of_ten(column.scale() - plain->scale));
    return nullptr;
  }
  if (text == "NaN") return column.append_nan_decimal();
  const auto number = ExactNumber::parse(text);
  if (!number) return "is not a finite number";
  const auto value = number->unscaled(column.precision(), column.scale());
  if (!value) return "has too many digits";
  column.append(*value);
  return nullptr;
}

[[gnu::noinline]] Misfit parse_time(ColumnBuilder& column, std::string_view text) {
  if (column.id() != Id::TIME64) {
    if (text == "infinity" || text == "-infinity") return column.append_infinite_time(text == "infinity");
    if (is_zero_date(text)) return column.append_zero_date();
  }
  const auto parsed = column.id() == Id::TIME64 ? parse_time_of_day(text) : parse_timestamp(text);
  if (!parsed) return "is not an ISO 8601 date or time in range";
  if (!parsed->exact) return "is finer than a microsecond";
  if (column.id() != Id::DATE32) {
    column.append(parsed->time);
    return nullptr;
  }
  if (parsed->time % one_day != 0) return "has a time of day";
  column.append(static_cast<int32_t>(day_of(parsed->time)));
  return nullptr;
}

[[gnu::noinline]] Misfit parse_uuid(ColumnBuilder& column, std::string_view text) {
  std::string digits(text.substr(0, 64));
  std::erase(digits, '-');
  std::string bytes;
  for (size_t i = 0; digits.size() == 32 && i < digits.size(); i += 2) {
    unsigned char byte = 0;
    if (std::from_chars(&digits[i], &digits[i] + 2, byte, 16).ptr == &digits[i] + 2) bytes += static_cast<char>(byte);
  }
  if (bytes.size() != 16 || text.size() > 36) return "is not a uuid";
  column.append_bytes(bytes);
  return nullptr;
}

}  // namespace

bool fits_a_double(std::string_view number) {
  double value = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
  return error == std::errc() && comes_back(number, value);
}

bool is_zero_date(std::string_view text) {
  return text.starts_with("0000-00-00") && text.find_first_not_of("0-:. T") == std::string_view::npos;
}

Misfit append_parsed(ColumnBuilder& column, std::string_view text, bool may_round) {
  switch (column.id()) {
    case Id::BOOL: return parse_boolean(column, text);
    case Id::INT32: return parse_whole<int32_t>(column, text);
    case Id::INT64: return parse_whole<int64_t>(column, text);
    case Id::FLOAT: return parse_float<float>(column, text, may_round);
    case Id::DOUBLE: return parse_float<double>(column, text, may_round);
    case Id::DECIMAL128: return parse_decimal(column, text);
    case Id::DATE32:
    case Id::TIME64:
    case Id::TIMESTAMP: return parse_time(column, text);
    case Id::FIXED_SIZE_BINARY: return parse_uuid(column, text);
    case Id::STRING:
      if (!is_utf8(text)) return "is not UTF-8";
      [[fallthrough]];
    case Id::BINARY: column.append_bytes(text); return nullptr;
    default: return "cannot be read from text";
  }
}

}  // namespace tidegate
