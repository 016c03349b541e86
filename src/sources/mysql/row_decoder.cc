#include "sources/mysql/row_decoder.h"

#include <algorithm>

#include "sources/mysql/bytes.h"
#include "sources/mysql/field_type.h"

namespace tidegate::mysql {
namespace {

using Form = RowDecoder::Form;
using Wire = RowDecoder::Wire;

constexpr size_t unused_null_bits = 2;

Wire wire_of(FieldType type, bool is_unsigned) {
  const Form whole = is_unsigned ? Form::natural : Form::integer;
  switch (type) {
    case FieldType::int8: return {whole, 1};
    case FieldType::int16:
    case FieldType::year: return {whole, 2};
    case FieldType::int24:
    case FieldType::int32: return {whole, 4};
    case FieldType::int64: return {whole, 8};
    case FieldType::float32: return {Form::float32, 4};
    case FieldType::float64: return {Form::float64, 8};
    case FieldType::old_decimal:
    case FieldType::decimal: return {Form::decimal};
    case FieldType::date:
    case FieldType::datetime:
    case FieldType::timestamp: return {Form::civil};
    case FieldType::time: return {Form::time};
    default: return {Form::bytes};
  }
}

// Hours, minutes, seconds and microseconds. Parts at the end are left out if they are zero.
Micros clock_of(std::string_view bytes) {
  if (bytes.size() < 3) return 0;
  const auto at = [&](size_t i) -> Micros { return static_cast<uint8_t>(bytes[i]); };
  return at(0) * one_hour + at(1) * one_minute + at(2) * one_second +
         static_cast<Micros>(little_endian(bytes.substr(3)));
}

[[gnu::always_inline]] inline Misfit decode(Form form, std::string_view value, ValueWriter& writer) {
  switch (form) {
    case Form::integer: return writer.integer(signed_little_endian(value));
    case Form::natural: return writer.natural(little_endian(value));
    case Form::float32: return writer.real(std::bit_cast<float>(static_cast<uint32_t>(little_endian(value))));
    case Form::float64: return writer.real(std::bit_cast<double>(little_endian(value)));
    case Form::decimal: return writer.decimal(value);
    case Form::bytes: return writer.stored(value);
    case Form::civil:
      if (value.empty()) return writer.civil({});
      if (value.size() != 4 && value.size() != 7 && value.size() != 11) return garbled;
      return writer.civil({static_cast<unsigned>(little_endian(value.substr(0, 2))), static_cast<uint8_t>(value[2]),
                           static_cast<uint8_t>(value[3]), clock_of(value.substr(4))});
    case Form::time: {
      if (value.empty()) return writer.time(0);
      if (value.size() != 8 && value.size() != 12) return garbled;
      const auto days = static_cast<Micros>(little_endian(value.substr(1, 4)));
      if (days > 1'000'000) return garbled;
      const Micros length = days * one_day + clock_of(value.substr(5));
      return writer.time(value[0] != 0 ? -length : length);
    }
  }
  return garbled;
}

std::unexpected<Error> broken_stream() {
  return fail("the server sent rows that cannot be read",
              "check for a proxy between tidegate and the server, then run again");
}

}  // namespace

RowDecoder::RowDecoder(const RowQuery& query, const std::vector<ColumnType>& types, Sink& sink)
    : query_(query), rows_(query, sink), wires_(types.size()) {
  for (size_t i = 0; i < types.size(); ++i) writers_.emplace_back(types[i], rows_.column(i));
}

Result<void> RowDecoder::describe(const Names& definitions) {
  if (definitions.size() != wires_.size()) return broken_stream();
  for (size_t i = 0; i < wires_.size(); ++i) {
    // Each ends in its type, flags, scale and two unused bytes.
    const std::string_view definition = definitions[i];
    if (definition.size() < 6) return broken_stream();
    Bytes tail(definition.substr(definition.size() - 6));
    const auto type = static_cast<FieldType>(tail.byte());
    constexpr unsigned unsigned_flag = 32;
    wires_[i] = wire_of(type, (tail.number(2) & unsigned_flag) != 0);
  }
  return {};
}

Result<void> RowDecoder::take(std::string_view packet) {
  Bytes bytes(packet);
  const size_t count = wires_.size();
  const uint8_t header = bytes.byte();
  const std::string_view nulls = bytes.take((count + unused_null_bits + 7) / 8);
  if (header != 0 || !bytes.ok()) return broken_stream();
  for (size_t i = 0; i < count; ++i) {
    if (bit_at(nulls, i + unused_null_bits)) {
      writers_[i].null();
      continue;
    }
    const Wire wire = wires_[i];
    const std::string_view value = bytes.take(wire.size != 0 ? wire.size : bytes.packed());
    if (!bytes.ok()) return broken_stream();
    if (const Misfit misfit = decode(wire.form, value, writers_[i])) [[unlikely]] {
      return rows_.refuse(i, name_row(packet), writers_[i].refused(), misfit);
    }
  }
  if (!bytes.empty()) return broken_stream();
  return rows_.end_row(std::ssize(packet));
}

std::string RowDecoder::name_row(std::string_view packet) const {
  Bytes bytes(packet.substr(1));
  const std::string_view nulls = bytes.take((wires_.size() + unused_null_bits + 7) / 8);
  Names parts;
  for (size_t i = 0; i < wires_.size(); ++i) {
    if (bit_at(nulls, i + unused_null_bits)) continue;
    const std::string_view value = bytes.take(wires_[i].size != 0 ? wires_[i].size : bytes.packed());
    const Output& output = query_.columns[i];
    if (!bytes.ok() || !std::ranges::contains(query_.naming, output.name)) continue;
    ColumnBuilder column(output.type, false);
    ValueWriter writer(writers_[i].type(), column);
    if (decode(wires_[i].form, value, writer) == nullptr) parts.push_back(describe_value(output, column));
  }
  return join(parts, ", ");
}

}  // namespace tidegate::mysql
