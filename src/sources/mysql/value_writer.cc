#include "sources/mysql/value_writer.h"

#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <array>
#include <chrono>

#include "base/decimal.h"
#include "base/text.h"
#include "base/value_text.h"
#include "sources/mysql/bytes.h"
#include "sources/parse_value.h"

namespace tidegate::mysql {
namespace {

using Id = arrow::Type;

std::string inet4_text(std::string_view bytes) {
  const auto at = [&](size_t i) { return static_cast<uint8_t>(bytes[i]); };
  return fmt::format("{}.{}.{}.{}", at(0), at(1), at(2), at(3));
}

// As MariaDB writes it: the first longest run of zero groups is left out, even a run of one.
std::string inet6_text(std::string_view bytes) {
  const auto group = [&](size_t i) { return big_endian(bytes.substr(2 * i, 2)); };
  size_t gap = 8;
  size_t gap_length = 0;
  for (size_t i = 0, run = 0; i < 8; ++i) {
    run = group(i) == 0 ? run + 1 : 0;
    if (run > gap_length) std::tie(gap, gap_length) = std::pair(i + 1 - run, run);
  }
  if (gap == 0 && gap_length == 6) return "::" + inet4_text(bytes.substr(12));
  if (gap == 0 && gap_length == 5 && group(5) == 0xFFFF) return "::ffff:" + inet4_text(bytes.substr(12));
  std::string text;
  for (size_t i = 0; i < 8; ++i) {
    if (i == gap) text += i == 0 ? "::" : ":";
    if (i < gap || i >= gap + gap_length) text += fmt::format("{:x}{}", group(i), i < 7 ? ":" : "");
  }
  return text;
}

}  // namespace

std::string time_text(Micros time, int digits) {
  const Micros length = std::abs(time);
  std::string text = fmt::format("{}{:02}:{:02}:{:02}", time < 0 ? "-" : "", length / one_hour,
                                 length / one_minute % 60, length / one_second % 60);
  if (digits > 0) text += fmt::format(".{:06}", length % one_second).substr(0, 1 + digits);
  return text;
}

std::string date_text(const CivilTime& value) {
  return fmt::format("{:04}-{:02}-{:02}", value.year, value.month, value.day);
}

std::string datetime_text(const CivilTime& value, int digits) {
  return date_text(value) + " " + time_text(value.time, digits);
}

Misfit ValueWriter::parsed(std::string_view text) {
  const Misfit misfit = append_parsed(*column_, text, /*may_round=*/true);
  if (misfit != nullptr) refused_ = text;
  return misfit;
}

Misfit ValueWriter::wide_integer(bool negative, uint64_t magnitude) {
  if (column_->id() != Id::DECIMAL128 || column_->scale() != 0 || column_->precision() < 20) {
    return parsed(fmt::format("{}{}", negative ? "-" : "", magnitude));
  }
  column_->append(negative ? -Int128{magnitude} : Int128{magnitude});
  return nullptr;
}

Misfit ValueWriter::real(float value) {
  if (column_->id() != Id::FLOAT) return parsed(fmt::to_string(value));
  column_->append(value);
  return nullptr;
}

Misfit ValueWriter::real(double value) {
  if (column_->id() != Id::DOUBLE) return parsed(fmt::to_string(value));
  column_->append(value);
  return nullptr;
}

Misfit ValueWriter::decimal(std::string_view text) {
  // The zeros of ZEROFILL are not in the log.
  while (text.size() > 1 && text[0] == '0' && text[1] != '.') text.remove_prefix(1);
  const bool negative = text.starts_with('-');
  const std::string_view digits = text.substr(negative ? 1 : 0);
  const auto scale = static_cast<size_t>(column_->scale());
  const size_t point = digits.size() - scale - (scale > 0 ? 1 : 0);
  const bool is_plain = column_->id() == Id::DECIMAL128 && point > 0 && point <= digits.size() &&
                        point + scale <= static_cast<size_t>(column_->precision()) &&
                        (scale == 0 || digits[point] == '.');
  if (!is_plain) return parsed(text);
  Int128 value = 0;
  for (size_t i = 0; i < digits.size(); ++i) {
    if (i == point) continue;
    if (digits[i] < '0' || digits[i] > '9') return parsed(text);
    value = value * 10 + (digits[i] - '0');
  }
  column_->append(negative ? -value : value);
  return nullptr;
}

Misfit ValueWriter::civil(const CivilTime& value) {
  const auto text = [&] { return type_.kind == Kind::date ? date_text(value) : datetime_text(value, type_.scale); };
  const Id::type id = column_->id();
  if (id != Id::TIMESTAMP && id != Id::DATE32) return parsed(text());
  if (value.month == 0 || value.day == 0) return column_->append_zero_date();
  const std::chrono::year_month_day date{std::chrono::year(static_cast<int>(value.year)),
                                         std::chrono::month(value.month), std::chrono::day(value.day)};
  if (!date.ok() || value.year > 9999 || value.time >= one_day || (id == Id::DATE32 && value.time != 0)) {
    return parsed(text());
  }
  const int64_t days = std::chrono::sys_days(date).time_since_epoch().count();
  if (id == Id::DATE32) {
    column_->append(static_cast<int32_t>(days));
  } else {
    column_->append(days * one_day + value.time);
  }
  return nullptr;
}

Misfit ValueWriter::instant(Micros value) {
  if (value == 0) return civil({});
  if (column_->id() == Id::TIMESTAMP) {
    column_->append(value);
    return nullptr;
  }
  const CalendarDate date = calendar_date(day_of(value));
  return civil({static_cast<unsigned>(date.year), date.month, date.day, value % one_day});
}

Misfit ValueWriter::time(Micros value) {
  if (column_->id() != Id::TIME64) return parsed(time_text(value, type_.scale));
  if (value < 0 || value >= one_day) {
    refused_ = time_text(value, type_.scale);
    return "is not a time of day, which is all that Iceberg's times hold";
  }
  column_->append(value);
  return nullptr;
}

Misfit ValueWriter::stored(std::string_view bytes) {
  const bool keeps_bytes = column_->id() == Id::BINARY && (type_.kind == Kind::text || type_.kind == Kind::binary);
  if (keeps_bytes || (type_.kind == Kind::binary && column_->id() == Id::FIXED_SIZE_BINARY && bytes.size() == 16)) {
    column_->append_bytes(bytes);
    return nullptr;
  }
  if (type_.kind == Kind::inet) {
    if (std::ssize(bytes) != type_.size) return garbled;
    return utf8(type_.size == 4 ? inet4_text(bytes) : inet6_text(bytes));
  }
  const auto text = type_.charset->to_utf8(bytes, buffer_);
  if (text) return utf8(*text);
  refused_ = bytes;
  return type_.kind == Kind::binary ? "is not UTF-8" : "has bytes that are no character of its character set";
}

Misfit ValueWriter::utf8(std::string_view text) {
  if (column_->id() != Id::STRING) return parsed(text);
  column_->append_bytes(text);
  return nullptr;
}

Misfit ValueWriter::uuid(std::string_view bytes) {
  if (column_->id() == Id::FIXED_SIZE_BINARY) {
    column_->append_bytes(bytes);
    return nullptr;
  }
  return utf8(format_uuid(bytes));
}

}  // namespace tidegate::mysql
