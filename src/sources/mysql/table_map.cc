#include "sources/mysql/table_map.h"

#include <fmt/format.h>

#include "sources/mysql/event.h"
#include "sources/mysql/packed_values.h"

namespace tidegate::mysql {
namespace {

constexpr size_t most_columns = 4096;

// CHAR, BINARY, ENUM and SET. Two bits of the true type's number are borrowed for lengths over 255.
bool parse_string(Bytes& details, LoggedColumn& column) {
  const uint8_t first = details.byte();
  const unsigned length = details.byte() | ((first & 0x30U) ^ 0x30U) << 4;
  column.type = static_cast<FieldType>(first | 0x30);
  column.size = static_cast<uint16_t>(length);
  if (column.type == FieldType::enumeration || column.type == FieldType::set) return length >= 1 && length <= 8;
  column.prefix = length > 255 ? 2 : 1;
  return column.type == FieldType::string;
}

// The hidden column of an index over a JSON array. Its details are those of its elements.
void parse_array(Bytes& details, LoggedColumn& column) {
  const auto element = static_cast<FieldType>(details.byte());
  const bool is_time = element >= FieldType::timestamp2 && element <= FieldType::time2;
  details.take(element == FieldType::varchar ? 3 : element == FieldType::decimal ? 2 : is_time ? 1 : 0);
  column.prefix = 4;
}

bool parse_column(Bytes& details, LoggedColumn& column) {
  const auto sized = [&](size_t size) {
    column.size = static_cast<uint16_t>(size);
    return size > 0;
  };
  switch (column.type) {
    case FieldType::int8:
    case FieldType::year: return sized(1);
    case FieldType::int16: return sized(2);
    case FieldType::int24:
    case FieldType::date: return sized(3);
    case FieldType::int32: return sized(4);
    case FieldType::int64: return sized(8);
    case FieldType::float32: return sized(details.byte()) && column.size == 4;
    case FieldType::float64: return sized(details.byte()) && column.size == 8;
    case FieldType::bit: {
      const size_t odd_bits = details.byte();
      return sized(details.byte() + (odd_bits > 0 ? 1 : 0)) && column.size <= 8;
    }
    case FieldType::decimal:
      column.precision = details.byte();
      column.scale = details.byte();
      return sized(decimal_size(column.precision, column.scale).value_or(0));
    case FieldType::timestamp2:
    case FieldType::datetime2:
    case FieldType::time2: {
      column.scale = details.byte();
      const size_t whole = column.type == FieldType::time2 ? 3 : column.type == FieldType::timestamp2 ? 4 : 5;
      return sized(whole + (column.scale + 1U) / 2) && column.scale <= 6;
    }
    case FieldType::varchar:
    case FieldType::compressed_varchar: column.prefix = details.number(2) > 255 ? 2 : 1; return true;
    case FieldType::blob:
    case FieldType::compressed_blob:
    case FieldType::geometry:
    case FieldType::vector:
    case FieldType::json: column.prefix = details.byte(); return column.prefix >= 1 && column.prefix <= 4;
    case FieldType::string: return parse_string(details, column);
    case FieldType::typed_array: parse_array(details, column); return true;
    default: return false;
  }
}

bool parse_labels(Bytes field, FieldType type, std::vector<LoggedColumn>& columns) {
  constexpr size_t most_labels = 65535;
  for (LoggedColumn& column : columns) {
    const uint64_t count = column.type == type ? field.packed() : 0;
    if (count > most_labels) return false;
    for (uint64_t i = 0; i < count && field.ok(); ++i) column.labels.emplace_back(field.packed_string());
  }
  return field.ok();
}

bool parse_extras(Bytes bytes, std::vector<LoggedColumn>& columns) {
  constexpr uint8_t names = 4;
  constexpr uint8_t set_labels = 5;
  constexpr uint8_t enum_labels = 6;
  while (!bytes.empty()) {
    const uint8_t kind = bytes.byte();
    Bytes field(bytes.packed_string());
    for (size_t i = 0; kind == names && i < columns.size() && !field.empty(); ++i)
      columns[i].name = field.packed_string();
    if (kind == set_labels && !parse_labels(field, FieldType::set, columns)) return false;
    if (kind == enum_labels && !parse_labels(field, FieldType::enumeration, columns)) return false;
  }
  return bytes.ok();
}

}  // namespace

bool LoggedColumn::is(const ColumnType& declared) const {
  const Kind kind = declared.kind;
  switch (type) {
    case FieldType::int8:
    case FieldType::int16:
    case FieldType::int24:
    case FieldType::int32:
    case FieldType::int64: return kind == Kind::integer && size == declared.size;
    case FieldType::year: return kind == Kind::year;
    case FieldType::bit: return kind == Kind::bit;
    case FieldType::float32: return kind == Kind::float32;
    case FieldType::float64: return kind == Kind::float64;
    case FieldType::decimal: return kind == Kind::decimal && precision == declared.size && scale == declared.scale;
    case FieldType::date: return kind == Kind::date;
    case FieldType::datetime2: return kind == Kind::datetime && scale == declared.scale;
    case FieldType::timestamp2: return kind == Kind::timestamp && scale == declared.scale;
    case FieldType::time2: return kind == Kind::time && scale == declared.scale;
    case FieldType::json: return kind == Kind::json;
    case FieldType::enumeration: return kind == Kind::enumeration;
    case FieldType::set: return kind == Kind::set;
    case FieldType::typed_array: return false;
    case FieldType::string:
      return kind == Kind::text ||
             ((kind == Kind::binary || kind == Kind::uuid || kind == Kind::inet) && size == declared.size);
    default: return kind == Kind::text || (kind == Kind::binary && declared.size == 0);
  }
}

Result<std::vector<LoggedColumn>> parse_table_map(std::string_view body) {
  Bytes bytes(body);
  const std::string_view types = bytes.packed_string();
  Bytes details(bytes.packed_string());
  bytes.take((types.size() + 7) / 8);  // Which columns may be NULL.
  if (!bytes.ok() || types.empty() || types.size() > most_columns)
    return damaged_event("a table map that is cut short");

  std::vector<LoggedColumn> columns;
  for (const char number : types) {
    const auto type = static_cast<FieldType>(number);
    // MariaDB logs these with no word of their fractions, and so of their sizes.
    if (type == FieldType::timestamp || type == FieldType::time || type == FieldType::datetime) {
      return fail("it has a time column in the format of MySQL 5.5, which the binary log does not describe",
                  "rebuild it with ALTER TABLE ... FORCE, then run with --full");
    }
    if (!parse_column(details, columns.emplace_back(type))) {
      return damaged_event(fmt::format("a column of a type that is not known ({})", static_cast<int>(type)));
    }
  }
  if (!details.ok() || !details.empty() || !parse_extras(bytes, columns)) {
    return damaged_event("a table map that cannot be read");
  }
  return columns;
}

}  // namespace tidegate::mysql
