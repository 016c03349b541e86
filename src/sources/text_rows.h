#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

// A server's answer to a small query, as text.
namespace tidegate {

using TextRow = std::vector<std::optional<std::string>>;

// 0 for NULL, and for what is no integer.
inline int64_t number_in(const std::optional<std::string>& text) {
  return parse_integer(text.value_or("")).value_or(0);
}

// With "" for NULL. Empty if there is no row.
inline Names first_row_of(const std::vector<TextRow>& rows) {
  Names values;
  for (const auto& value : rows.empty() ? TextRow() : rows[0]) values.push_back(value.value_or(""));
  return values;
}

}  // namespace tidegate
