#include "sources/postgres/log/text_values.h"

#include <arrow/type.h>

#include <array>
#include <charconv>

#include "base/decimal.h"
#include "base/time.h"
#include "sources/parse_value.h"
#include "sources/postgres/copy_decoder.h"

namespace tidegate::postgres {
namespace {

using Id = arrow::Type;

template <typename Number>
Misfit append_number(ColumnBuilder& column, std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return garbled;
  column.append(value);
  return nullptr;
}

// Most have just the column's scale and fit in 64 bits.
Misfit append_decimal(ColumnBuilder& column, std::string_view text) {
  const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
  const ptrdiff_t point = column.scale() > 0 ? std::ssize(digits) - column.scale() - 1 : -1;
  const ptrdiff_t count = std::ssize(digits) - (column.scale() > 0 ? 1 : 0);
  bool is_plain = count > column.scale() && count <= std::min(column.precision(), 18);
  int64_t unscaled = 0;
  for (ptrdiff_t i = 0; is_plain && i < std::ssize(digits); ++i) {
    is_plain = i == point ? digits[i] == '.' : digits[i] >= '0' && digits[i] <= '9';
    if (i != point) unscaled = unscaled * 10 + (digits[i] - '0');
  }
  if (!is_plain) return append_parsed(column, text, false);
  column.append(Int128{digits.size() < text.size() ? -unscaled : unscaled});
  return nullptr;
}

// Dates reach further than timestamps, which is where parse_timestamp stops. The calendar repeats every 400 years.
Misfit append_date(ColumnBuilder& column, std::string_view text) {
  const size_t year_digits = text.find('-');
  if (year_digits != 6 && year_digits != 7) return append_parsed(column, text, false);
  const int64_t year = parse_integer(text.substr(0, year_digits)).value_or(-1);
  const auto near = parse_timestamp(std::to_string(2000 + year % 400) + std::string(text.substr(year_digits)));
  if (year < 0 || !near) return garbled;
  const int64_t days = day_of(near->time) + (year / 400 - 5) * 146'097;
  if (days > INT32_MAX) return "is later than Iceberg's times reach";
  column.append(static_cast<int32_t>(days));
  return nullptr;
}

constexpr auto hex_values = [] {
  std::array<uint8_t, 256> values{};
  values.fill(0xFF);
  for (uint8_t i = 0; i < 16; ++i) values["0123456789abcdef"[i]] = i;
  return values;
}();

// Passes over dashes, which a uuid has. False if there is anything else.
bool decode_hex(std::string_view text, std::string& bytes) {
  bytes.resize(text.size() / 2);
  size_t count = 0;
  for (size_t i = 0; i < text.size(); i += 2) {
    if (text[i] == '-') ++i;
    if (i + 1 >= text.size()) return false;
    const uint8_t high = hex_values[static_cast<uint8_t>(text[i])];
    const uint8_t low = hex_values[static_cast<uint8_t>(text[i + 1])];
    if ((high | low) > 15) return false;
    bytes[count++] = static_cast<char>(high << 4 | low);
  }
  bytes.resize(count);
  return true;
}

Misfit append_hex(ColumnBuilder& column, std::string_view text) {
  thread_local std::string bytes;
  const bool is_uuid = column.id() == Id::FIXED_SIZE_BINARY;
  if (!is_uuid && !text.starts_with("\\x")) return garbled;
  if (!decode_hex(is_uuid ? text : text.substr(2), bytes) || (is_uuid && bytes.size() != 16)) return garbled;
  column.append_bytes(bytes);
  return nullptr;
}

Misfit append_scalar(const Output& output, const TextForm& form, ColumnBuilder& column, std::string_view text) {
  if (static_cast<Wire>(output.wire) == Wire::text) return append_parsed(column, text, output.retyped);
  switch (column.id()) {
    case Id::BOOL:
      if (text != "t" && text != "f") return garbled;
      column.append(text == "t");
      return nullptr;
    case Id::INT32: return append_number<int32_t>(column, text);
    case Id::INT64: return append_number<int64_t>(column, text);
    case Id::FLOAT: return append_number<float>(column, text);
    case Id::DOUBLE: return append_number<double>(column, text);
    case Id::DECIMAL128: return append_decimal(column, text);
    case Id::DATE32: return append_date(column, text);
    case Id::BINARY:
    case Id::FIXED_SIZE_BINARY: return append_hex(column, text);
    case Id::STRING:
      if (!form.labels.empty() && !form.labels.contains(text)) return unknown_label.data();
      if (form.checks_utf8 && !is_utf8(text)) return "is not UTF-8";
      column.append_bytes(text);
      return nullptr;
    default: return append_parsed(column, text, false);
  }
}

// Takes an element in double quotes from the front of `rest`. False if they do not close.
bool take_quoted(std::string_view& rest, std::string& element) {
  element.clear();
  for (size_t i = 1; i < rest.size(); ++i) {
    if (rest[i] == '"') {
      rest.remove_prefix(i + 1);
      return true;
    }
    if (rest[i] == '\\') ++i;
    element += rest.substr(i, 1);
  }
  return false;
}

// {1,NULL,"a \"b\""}
Misfit append_array(const Output& output, const TextForm& form, ColumnBuilder& column, std::string_view text) {
  if (text.starts_with("{{")) return "has more than one dimension";
  if (text.starts_with('[')) return "is an array whose indexes do not start at 1";
  if (text.size() < 2 || text.front() != '{' || text.back() != '}') return garbled;
  std::string element;
  for (std::string_view rest = text.substr(1, text.size() - 2); !rest.empty();) {
    const bool is_quoted = rest.starts_with('"');
    if (is_quoted && !take_quoted(rest, element)) return garbled;
    if (!is_quoted) {
      element = rest.substr(0, rest.find(form.delimiter));
      rest.remove_prefix(element.size());
    }
    if (!is_quoted && element == "NULL") {
      column.elements().append_null();
    } else {
      if (form.adds_mask && !element.contains('/')) element += element.contains(':') ? "/128" : "/32";
      if (const Misfit misfit = append_scalar(output, form, column.elements(), element)) return misfit;
    }
    if (rest.empty()) break;
    if (rest.size() == 1 || rest[0] != form.delimiter) return garbled;
    rest.remove_prefix(1);
  }
  column.end_list();
  return nullptr;
}

}  // namespace

Misfit append_text(const Output& output, const TextForm& form, ColumnBuilder& column, std::string_view text) {
  return column.id() == Id::LIST ? append_array(output, form, column, text) : append_scalar(output, form, column, text);
}

}  // namespace tidegate::postgres
