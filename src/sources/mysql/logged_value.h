#pragma once

#include "sources/mysql/table_map.h"
#include "sources/mysql/value_writer.h"

namespace tidegate::mysql {

inline constexpr Misfit unknown_label = "has a label that cannot be known exactly";

// Decodes the values that the log has for one column.
class LoggedValue {
 public:
  // `logged.is(type)` must hold, and `column` outlive this.
  LoggedValue(const LoggedColumn& logged, const ColumnType& type, ColumnBuilder& column);

  // `bytes` are without their prefix, and else of the column's size.
  Misfit append(std::string_view bytes);

  ValueWriter& writer() { return writer_; }

 private:
  Misfit append_time(std::string_view bytes);
  Misfit append_labels(uint64_t value);
  Misfit append_fixed(std::string_view bytes);

  FieldType type_;
  ValueWriter writer_;
  std::vector<std::optional<std::string>> labels_;  // In UTF-8. Nothing for one that is in doubt.
  std::string buffer_;
};

}  // namespace tidegate::mysql
