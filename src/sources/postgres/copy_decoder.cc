#include "sources/postgres/copy_decoder.h"

#include <arrow/array/util.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/decimal.h"
#include "base/time.h"
#include "base/value_text.h"
#include "sources/parse_value.h"

namespace tidegate::postgres {
namespace {

constexpr int32_t days_from_1970_to_2000 = 10'957;  // Postgres counts from 2000.

using Field = std::optional<std::string_view>;  // Nothing for NULL.

template <typename Int>
Int big_endian(const char* bytes) {
  Int value;
  std::memcpy(&value, bytes, sizeof value);
  return std::byteswap(value);
}

// Takes a length and that many bytes from the front of `rest`. False if they are not there.
bool take_field(std::string_view& rest, Field& field) {
  if (rest.size() < 4) return false;
  const auto length = big_endian<int32_t>(rest.data());
  rest.remove_prefix(4);
  field.reset();
  if (length == -1) return true;
  if (static_cast<uint32_t>(length) > rest.size()) return false;
  field.emplace(rest.data(), length);
  rest.remove_prefix(length);
  return true;
}

template <typename Sent, typename Stored>
Misfit decode_number(ColumnBuilder& column, std::string_view value) {
  if (value.size() != sizeof(Sent)) return garbled;
  column.append(Stored{big_endian<Sent>(value.data())});
  return nullptr;
}

template <typename Int>
Misfit decode_since_2000(ColumnBuilder& column, std::string_view value, Int epoch) {
  if (value.size() != sizeof(Int)) return garbled;
  Int time = big_endian<Int>(value.data());
  if (time == std::numeric_limits<Int>::max() || time == std::numeric_limits<Int>::min()) [[unlikely]] {
    return column.append_infinite_time(time > 0);
  }
  if (__builtin_add_overflow(time, epoch, &time)) return "is later than Iceberg's times reach";
  column.append(time);
  return nullptr;
}

// Four 16-bit words (count, weight of the first digit, sign, display scale), then digits of base 10,000.
// The first digit and the last are never zero.
Misfit decode_numeric(ColumnBuilder& column, std::string_view value) {
  if (value.size() < 8) return garbled;
  const int count = big_endian<uint16_t>(value.data());
  const int weight = big_endian<int16_t>(value.data() + 2);
  const auto sign = big_endian<uint16_t>(value.data() + 4);
  if (std::ssize(value) != 8 + 2 * ptrdiff_t{count}) return garbled;
  if (sign == 0xC000) return column.append_nan_decimal();
  if (sign > 0x4000) return "is infinite";
  if (count == 0) {
    column.append(Int128{0});
    return nullptr;
  }
  const auto digit = [&](ptrdiff_t i) -> unsigned { return big_endian<uint16_t>(value.data() + 8 + 2 * i); };
  const unsigned first = digit(0);
  const int first_width = first >= 1000 ? 4 : first >= 100 ? 3 : first >= 10 ? 2 : 1;
  if (first_width + 4 * weight + column.scale() > column.precision()) return "has too many digits";

  // How many decimal places the last digit lies above the column's last; or below, where it must be zeros.
  const int shift = 4 * (weight - count + 1) + column.scale();
  static constexpr std::array<unsigned, 5> tens{1, 10, 100, 1000, 10000};
  const int cut = std::max(-shift, 0);
  if (cut > 3 || digit(count - 1) % tens[cut] != 0) return "has too many digits";
  Int128 unscaled = 0;
  for (int i = 0; i < count; ++i) {
    if (digit(i) > 9999) return garbled;
    unscaled = i < count - 1 ? unscaled * 10000 + digit(i) : unscaled * tens[4 - cut] + digit(i) / tens[cut];
  }
  if (shift > 0) unscaled *= power_of_ten(shift);
  column.append(sign == 0 ? unscaled : -unscaled);
  return nullptr;
}

[[gnu::always_inline]] inline Misfit decode_scalar(const Output& output, ColumnBuilder& column, std::string_view value,
                                                   bool checks_utf8) {
  switch (static_cast<Wire>(output.wire)) {
    case Wire::boolean: return decode_number<uint8_t, uint8_t>(column, value);
    case Wire::int2: return decode_number<int16_t, int32_t>(column, value);
    case Wire::int4: return decode_number<int32_t, int32_t>(column, value);
    case Wire::int8: return decode_number<int64_t, int64_t>(column, value);
    case Wire::oid: return decode_number<uint32_t, int64_t>(column, value);
    case Wire::numeric: return decode_numeric(column, value);
    case Wire::date: return decode_since_2000(column, value, days_from_1970_to_2000);
    case Wire::timestamp: return decode_since_2000(column, value, days_from_1970_to_2000 * one_day);
    case Wire::time:
      if (value.size() == 8 && big_endian<int64_t>(value.data()) == one_day) return "is 24:00:00, which Iceberg lacks";
      return decode_number<int64_t, int64_t>(column, value);
    case Wire::jsonb:
      if (!value.starts_with('\1')) return garbled;
      value.remove_prefix(1);
      [[fallthrough]];
    case Wire::bytes:
      if (column.id() == arrow::Type::FIXED_SIZE_BINARY && value.size() != 16) return garbled;
      if (checks_utf8 && column.id() == arrow::Type::STRING && !is_utf8(value)) return "is not UTF-8";
      column.append_bytes(value);
      return nullptr;
    case Wire::text: return append_parsed(column, value, output.retyped);
  }
  return garbled;
}

// Three 32-bit words (dimensions, flags, element type), a length and a lower bound a dimension, then the elements.
Misfit decode_array(const Output& output, ColumnBuilder& column, std::string_view value, bool checks_utf8) {
  if (value.size() < 12) return garbled;
  const auto dimensions = big_endian<int32_t>(value.data());
  if (dimensions > 1) return "has more than one dimension";
  if (dimensions == 1) {
    if (value.size() < 20) return garbled;
    if (big_endian<int32_t>(value.data() + 16) != 1) return "is an array whose indexes do not start at 1";
    for (value.remove_prefix(20); !value.empty();) {
      Field element;
      if (!take_field(value, element)) return garbled;
      if (!element) {
        column.elements().append_null();
      } else if (const Misfit misfit = decode_scalar(output, column.elements(), *element, checks_utf8)) {
        return misfit;
      }
    }
  }
  column.end_list();
  return nullptr;
}

[[gnu::always_inline]] inline Misfit decode(const Output& output, ColumnBuilder& column, const Field& field,
                                            bool checks_utf8) {
  if (!field) {
    column.append_null();
    return nullptr;
  }
  if (column.id() == arrow::Type::LIST) return decode_array(output, column, *field, checks_utf8);
  return decode_scalar(output, column, *field, checks_utf8);
}

std::unexpected<Error> broken_stream() {
  return fail("Postgres sent a COPY stream that cannot be read",
              "check for a proxy between tidegate and the server, then run again");
}

}  // namespace

CopyDecoder::CopyDecoder(const RowQuery& query, Sink& sink, bool checks_utf8)
    : query_(query), rows_(query, sink), checks_utf8_(checks_utf8) {}

Result<void> CopyDecoder::take(std::string_view message) {
  if (!started_) [[unlikely]] {
    constexpr std::string_view header("PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0", 19);
    if (!message.starts_with(header)) return broken_stream();
    message.remove_prefix(header.size());
    started_ = true;
    if (message.empty()) return {};
  }
  if (message.size() < 2 || ended_) return broken_stream();
  const auto count = big_endian<int16_t>(message.data());
  ended_ = count == -1;
  if (ended_) return {};
  if (count != std::ssize(query_.columns)) return broken_stream();

  std::string_view rest = message.substr(2);
  for (int i = 0; i < count; ++i) {
    Field field;
    if (!take_field(rest, field)) return broken_stream();
    const Output& output = query_.columns[i];
    if (const Misfit misfit = decode(output, rows_.column(i), field, checks_utf8_)) [[unlikely]] {
      const bool is_text = static_cast<Wire>(output.wire) == Wire::text;
      return rows_.refuse(i, name_row(message.substr(2)), is_text ? std::optional<std::string>(field) : std::nullopt,
                          misfit);
    }
  }
  if (!rest.empty()) return broken_stream();
  return rows_.end_row(std::ssize(message));
}

std::string CopyDecoder::name_row(std::string_view fields) const {
  Names parts;
  Field field;
  for (const Output& output : query_.columns) {
    if (!take_field(fields, field)) break;
    ColumnBuilder value(output.type, false);
    if (!std::ranges::contains(query_.naming, output.name) || decode(output, value, field, false)) continue;
    parts.push_back(describe_value(output, value));
  }
  return join(parts, ", ");
}

Result<ReadStats> CopyDecoder::finish() {
  if (!ended_) return broken_stream();
  return rows_.finish();
}

}  // namespace tidegate::postgres
