#include "iceberg/transform.h"

#include <arrow/array/data.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/bit_util.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/text.h"
#include "base/time.h"

namespace tidegate::iceberg {
namespace {

using Id = arrow::Type;
using Kind = Transform::Kind;

constexpr std::array<std::string_view, 8> kind_names{"identity", "year",   "month",    "day",
                                                     "hour",     "bucket", "truncate", "void"};

bool has_width(Kind kind) { return kind == Kind::bucket || kind == Kind::truncate; }

// MurmurHash3, x86, 32 bits, seed 0: the specification's hash for buckets.
uint32_t murmur(std::string_view bytes) {
  const auto scramble = [&](size_t at, size_t count) {
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + at, count);
    return std::rotl(word * 0xCC9E2D51U, 15) * 0x1B873593U;
  };
  uint32_t hash = 0;
  size_t at = 0;
  for (; at + 4 <= bytes.size(); at += 4) hash = std::rotl(hash ^ scramble(at, 4), 13) * 5 + 0xE6546B64U;
  if (at < bytes.size()) hash ^= scramble(at, bytes.size() - at);
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ (hash >> 16)) * 0x85EBCA6BU;
  hash = (hash ^ (hash >> 13)) * 0xC2B2AE35U;
  return hash ^ (hash >> 16);
}

PartitionValue value_at(const arrow::ArrayData& column, int64_t row) {
  const Id::type id = column.type->id();
  if (id == Id::BOOL) return Int128{arrow::bit_util::GetBit(column.buffers[1]->data(), column.offset + row)};
  if (id == Id::STRING || id == Id::BINARY) {
    const auto* offsets = column.GetValues<int32_t>(1) + row;
    return offsets[0] == offsets[1] ? "" : std::string(column.GetValues<char>(2, offsets[0]), offsets[1] - offsets[0]);
  }
  const int width = column.type->byte_width();
  if (width == 4) return Int128{column.GetValues<int32_t>(1)[row]};
  if (width == 8) return Int128{column.GetValues<int64_t>(1)[row]};
  const char* bytes = column.GetValues<char>(1, (column.offset + row) * width);
  if (id != Id::DECIMAL128) return std::string(bytes, width);
  Int128 unscaled = 0;
  std::memcpy(&unscaled, bytes, sizeof unscaled);
  return unscaled;
}

std::string hashed_bytes(const PartitionValue& value, Id::type id) {
  if (const auto* bytes = std::get_if<std::string>(&value)) return *bytes;
  if (id == Id::DECIMAL128) return decimal_bytes(std::get<Int128>(value));
  const auto bytes = std::bit_cast<std::array<char, 8>>(static_cast<int64_t>(std::get<Int128>(value)));
  return {bytes.begin(), bytes.end()};
}

Int128 round_down(Int128 value, Int128 step) { return value - (value % step + step) % step; }

PartitionValue truncated(PartitionValue value, const arrow::DataType& type, int width) {
  if (auto* bytes = std::get_if<std::string>(&value)) {
    const auto starts_one = [&](char byte) { return type.id() != Id::STRING || (byte & 0xC0) != 0x80; };
    bytes->erase(std::ranges::find_if(*bytes, [&](char byte) { return starts_one(byte) && width-- == 0; }),
                 bytes->end());
    return value;
  }
  // Readers' arithmetic wraps round below the least integer.
  const Int128 number = round_down(std::get<Int128>(value), width);
  return type.byte_width() == 4   ? static_cast<int32_t>(number)
         : type.byte_width() == 8 ? static_cast<int64_t>(number)
                                  : number;
}

}  // namespace

std::optional<Transform> Transform::parse(std::string_view text) {
  const size_t bracket = text.find('[');
  const auto* name = std::ranges::find(kind_names, text.substr(0, bracket));
  if (name == kind_names.end()) return std::nullopt;
  const auto kind = static_cast<Kind>(name - kind_names.begin());
  if (!has_width(kind)) return bracket == std::string_view::npos ? std::optional(Transform{kind}) : std::nullopt;
  if (bracket == std::string_view::npos || !text.ends_with(']')) return std::nullopt;
  const int64_t width = parse_integer(text.substr(bracket + 1, text.size() - bracket - 2)).value_or(0);
  return width > 0 && width <= INT32_MAX ? std::optional(Transform{kind, static_cast<int>(width)}) : std::nullopt;
}

std::string Transform::text() const {
  const std::string_view name = kind_names.at(static_cast<size_t>(kind));
  return has_width(kind) ? fmt::format("{}[{}]", name, width) : std::string(name);
}

Type Transform::result_type(const Type& source) const {
  const Id::type id = source->id();
  if (kind == Kind::always_null) return arrow::int32();
  if (arrow::is_nested(id) || id == Id::FLOAT || id == Id::DOUBLE) return nullptr;
  const bool has_day = id == Id::DATE32 || id == Id::TIMESTAMP;
  switch (kind) {
    case Kind::year:
    case Kind::month: return has_day ? arrow::int32() : nullptr;
    case Kind::day: return has_day ? arrow::date32() : nullptr;
    case Kind::hour: return id == Id::TIMESTAMP ? arrow::int32() : nullptr;
    case Kind::bucket: return id != Id::BOOL ? arrow::int32() : nullptr;
    case Kind::truncate:
      return has_day || id == Id::BOOL || id == Id::TIME64 || id == Id::FIXED_SIZE_BINARY ? nullptr : source;
    default: return source;
  }
}

PartitionValue Transform::apply(const arrow::ArrayData& column, int64_t row) const {
  if (kind == Kind::always_null || column.IsNull(row)) return {};
  PartitionValue value = value_at(column, row);
  const Id::type id = column.type->id();
  if (kind == Kind::identity) return value;
  if (kind == Kind::truncate) return truncated(std::move(value), *column.type, width);
  if (kind == Kind::bucket) return Int128{(murmur(hashed_bytes(value, id)) & INT32_MAX) % width};
  const auto time = static_cast<int64_t>(std::get<Int128>(value));
  if (kind == Kind::hour) return Int128{static_cast<int32_t>(round_down(time, one_hour) / one_hour)};
  const int64_t day = id == Id::DATE32 ? time : day_of(time);
  if (kind == Kind::day) return Int128{day};
  const CalendarDate date = calendar_date(day);
  return Int128{kind == Kind::year ? date.year - 1970 : (date.year - 1970) * 12 + date.month - 1};
}

std::string decimal_bytes(Int128 unscaled) {
  std::string bytes;
  while (true) {
    bytes.insert(bytes.begin(), static_cast<char>(unscaled & 0xFF));
    if (unscaled >= -128 && unscaled <= 127) return bytes;
    unscaled >>= 8;
  }
}

Int128 decimal_from_bytes(std::string_view big_endian) {
  Int128 value = !big_endian.empty() && static_cast<signed char>(big_endian[0]) < 0 ? -1 : 0;
  for (const char byte : big_endian) value = value << 8 | static_cast<unsigned char>(byte);
  return value;
}

}  // namespace tidegate::iceberg
