#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/text.h"
#include "base/types.h"
#include "sources/mysql/charset.h"

namespace tidegate::mysql {

enum class Kind {
  integer,
  year,
  bit,
  float32,
  float64,
  decimal,
  date,
  datetime,
  timestamp,
  time,
  text,
  binary,  // Also geometry, vectors and whatever is not known.
  json,
  enumeration,
  set,
  uuid,
  inet,
};

struct ColumnType {
  Kind kind = Kind::binary;
  int size = 0;   // Bytes of an integer, an address or a BINARY(n); bits of a BIT; digits of a decimal.
  int scale = 0;  // Digits after the point, of a decimal or a time.
  bool is_unsigned = false;
  Names labels;  // Of an enum or a set, in UTF-8.
  std::string charset_name;
  std::shared_ptr<const Charset> charset;  // `parse` leaves it null unless it is a form of Unicode.

  // `declared` is the catalog's COLUMN_TYPE, and then " character set <name>" if it has one.
  static ColumnType parse(std::string_view declared);

  Type lake_type() const;

  // The catalog has "?" for the characters of a label that take four bytes in UTF-8, and garbles binary labels.
  bool is_in_doubt(std::string_view label) const;
};

}  // namespace tidegate::mysql
