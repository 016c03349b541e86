#pragma once

#include <fmt/format.h>

#include "sources/column_builder.h"
#include "sources/source.h"

namespace tidegate {

// Adds the values that `builder` has changed by a documented rule to `stats`.
inline void count_losses_of(const std::string& column, const ColumnBuilder& builder, ReadStats& stats) {
  for (const auto& [what, count] : builder.losses())
    stats.losses[fmt::format("column {}: {}", quote(column), what)] += count;
}

}  // namespace tidegate
