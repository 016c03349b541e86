#pragma once

#include <vector>

#include "base/error.h"
#include "sources/mysql/column_type.h"
#include "sources/mysql/field_type.h"

namespace tidegate::mysql {

// How the log holds the values of a column.
struct LoggedColumn {
  FieldType type{};
  uint8_t prefix = 0;  // The bytes of each value's length, or 0 if all are of `size`.
  uint16_t size = 0;
  uint8_t precision = 0;
  uint8_t scale = 0;
  Names labels;  // In the column's character set. Only with binlog_row_metadata = FULL, as is `name`.
  std::string name;

  // Whether a column that the catalog describes so would be logged like this.
  bool is(const ColumnType& declared) const;
};

// From what follows the table's name in a table map event.
Result<std::vector<LoggedColumn>> parse_table_map(std::string_view body);

}  // namespace tidegate::mysql
