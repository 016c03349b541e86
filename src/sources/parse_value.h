#pragma once

#include <string_view>

#include "sources/column_builder.h"

namespace tidegate {

// Appends the value that `text` spells, exactly or not at all. The one exception is `may_round`, which lets a number
// become the nearest float or double, and counts it.
Misfit append_parsed(ColumnBuilder& column, std::string_view text, bool may_round);

// Whether the number comes back from a double as the same number.
bool fits_a_double(std::string_view number);

// As MySQL and its exports write "no date": 0000-00-00, with or without a time.
bool is_zero_date(std::string_view text);

}  // namespace tidegate
