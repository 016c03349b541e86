#include "sources/mysql/logged_value.h"

#include "sources/mysql/binary_json.h"
#include "sources/mysql/bytes.h"
#include "sources/mysql/compression.h"
#include "sources/mysql/packed_values.h"

namespace tidegate::mysql {

LoggedValue::LoggedValue(const LoggedColumn& logged, const ColumnType& type, ColumnBuilder& column)
    : type_(logged.type), writer_(type, column) {
  for (const std::string& label : logged.labels) labels_.emplace_back(type.charset->to_utf8(label, buffer_));
  if (!labels_.empty()) return;
  for (const std::string& label : type.labels) {
    labels_.push_back(type.is_in_doubt(label) || !is_utf8(label) ? std::nullopt : std::optional(label));
  }
}

Misfit LoggedValue::append(std::string_view bytes) {
  const ColumnType& type = writer_.type();
  switch (type_) {
    case FieldType::int8:
    case FieldType::int16:
    case FieldType::int24:
    case FieldType::int32:
    case FieldType::int64:
      return type.is_unsigned ? writer_.natural(little_endian(bytes)) : writer_.integer(signed_little_endian(bytes));
    case FieldType::year: return writer_.natural(bytes[0] == 0 ? 0 : 1900 + little_endian(bytes));
    case FieldType::bit: return writer_.natural(big_endian(bytes));
    case FieldType::float32: return writer_.real(std::bit_cast<float>(static_cast<uint32_t>(little_endian(bytes))));
    case FieldType::float64: return writer_.real(std::bit_cast<double>(little_endian(bytes)));
    case FieldType::decimal: {
      DecimalText buffer;
      const auto text = decimal_text(bytes, type.size, type.scale, buffer);
      return text ? writer_.decimal(*text) : garbled;
    }
    case FieldType::date: {
      const auto bits = static_cast<unsigned>(little_endian(bytes));
      return writer_.civil({bits >> 9, bits >> 5 & 15, bits & 31});
    }
    case FieldType::datetime2:
    case FieldType::timestamp2:
    case FieldType::time2: return append_time(bytes);
    case FieldType::enumeration:
    case FieldType::set: return append_labels(little_endian(bytes));
    case FieldType::json: return json_text(bytes, buffer_) ? writer_.stored(buffer_) : garbled;
    case FieldType::string: return type.kind == Kind::text ? writer_.stored(bytes) : append_fixed(bytes);
    case FieldType::compressed_blob:
    case FieldType::compressed_varchar:
      if (bytes.empty() || bytes[0] == 0) return writer_.stored(bytes.substr(bytes.empty() ? 0 : 1));
      return inflate_mariadb(bytes, buffer_) ? writer_.stored(buffer_) : garbled;
    default: return writer_.stored(bytes);
  }
}

// One big-endian number, whose last bytes hold two digits of the fraction each. All but a TIMESTAMP are offset by
// half their range, so that they sort as bytes.
Misfit LoggedValue::append_time(std::string_view bytes) {
  static constexpr std::array<uint64_t, 4> unit{0, 10'000, 100, 1};
  const unsigned fraction_size = (writer_.type().scale + 1) / 2;
  const uint64_t zero = type_ == FieldType::timestamp2 ? 0 : uint64_t{1} << (8 * bytes.size() - 1);
  const uint64_t stored = big_endian(bytes);
  const bool negative = stored < zero;
  const uint64_t magnitude = negative ? zero - stored : stored - zero;
  const uint64_t whole = magnitude >> (8 * fraction_size);
  const auto fraction = static_cast<Micros>((magnitude - (whole << (8 * fraction_size))) * unit[fraction_size]);
  if (fraction >= one_second) return garbled;
  if (type_ == FieldType::timestamp2) return writer_.instant(static_cast<Micros>(whole) * one_second + fraction);
  if (type_ == FieldType::time2) return writer_.time((negative ? -1 : 1) * (unpack_clock(whole) + fraction));
  return negative ? garbled : writer_.civil(unpack_datetime(whole, fraction));
}

// An enum counts from 1, and has 0 for a value that was not valid. A set has a bit for each label.
Misfit LoggedValue::append_labels(uint64_t value) {
  const auto is_known = [&](uint64_t index) { return index < labels_.size() && labels_[index]; };
  if (value == 0) return writer_.utf8("");
  if (type_ == FieldType::enumeration) return is_known(value - 1) ? writer_.utf8(*labels_[value - 1]) : unknown_label;
  buffer_.clear();
  for (; value != 0; value &= value - 1) {
    const int index = std::countr_zero(value);
    if (!is_known(index)) return unknown_label;
    buffer_.append(buffer_.empty() ? "" : ",").append(*labels_[index]);
  }
  return writer_.utf8(buffer_);
}

// The log leaves out the zeros at the end of a BINARY(n), and of the types that MariaDB stores as one.
Misfit LoggedValue::append_fixed(std::string_view bytes) {
  const ColumnType& type = writer_.type();
  if (std::ssize(bytes) > type.size) return garbled;
  if (std::ssize(bytes) < type.size) {
    buffer_.assign(bytes).resize(type.size);
    bytes = buffer_;
  }
  return type.kind == Kind::uuid ? writer_.uuid(bytes) : writer_.stored(bytes);
}

}  // namespace tidegate::mysql
