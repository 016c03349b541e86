#pragma once

#include <optional>
#include <string>

#include "base/time.h"
#include "sources/column_builder.h"
#include "sources/mysql/column_type.h"
#include "sources/row_query.h"

namespace tidegate::mysql {

// As MySQL holds it: any part may be zero.
struct CivilTime {
  unsigned year = 0;
  unsigned month = 0;
  unsigned day = 0;
  Micros time = 0;
};

std::string time_text(Micros time, int digits);  // -838:59:59.000
std::string date_text(const CivilTime& value);
std::string datetime_text(const CivilTime& value, int digits);

// Puts the values of one column in a builder. Rows that are copied and rows from the log both end here, which is
// why they agree. A value goes in directly if the builder has its type, and else by way of its text.
class ValueWriter {
 public:
  // `column` must outlive it, and `type` have its character set.
  ValueWriter(ColumnType type, ColumnBuilder& column) : type_(std::move(type)), column_(&column) {}

  const ColumnType& type() const { return type_; }

  void null() { column_->append_null(); }

  Misfit integer(int64_t value) {
    if (column_->id() == arrow::Type::INT64) {
      column_->append(value);
    } else if (column_->id() == arrow::Type::INT32 && value == static_cast<int32_t>(value)) {
      column_->append(static_cast<int32_t>(value));
    } else {
      return wide_integer(value < 0, value < 0 ? -static_cast<uint64_t>(value) : value);
    }
    return nullptr;
  }

  Misfit natural(uint64_t value) {
    return value <= INT64_MAX ? integer(static_cast<int64_t>(value)) : wide_integer(false, value);
  }

  Misfit real(float value);
  Misfit real(double value);
  Misfit decimal(std::string_view text);
  Misfit civil(const CivilTime& value);
  Misfit instant(Micros value);  // 0 is the zero date.
  Misfit time(Micros value);
  Misfit stored(std::string_view bytes);  // Text in the column's character set, or bytes.
  Misfit utf8(std::string_view text);     // Known to be valid.
  Misfit uuid(std::string_view bytes);

  // The text of the value that did not fit, if it has one.
  const std::optional<std::string>& refused() const { return refused_; }

 private:
  Misfit wide_integer(bool negative, uint64_t magnitude);
  Misfit parsed(std::string_view text);

  ColumnType type_;
  ColumnBuilder* column_;
  std::string buffer_;
  std::optional<std::string> refused_;
};

}  // namespace tidegate::mysql
