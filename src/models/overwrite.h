#pragma once

#include <span>

#include "lake/load.h"

namespace tidegate {

// Rows that can be gone through more than once, with all the columns of a load.
struct RowSource {
  int64_t bytes = 0;
  std::function<Result<void>(const VisitBatch&)> for_each;
};

// Writes each of `steps` in place of the rows, stored or written before it, that have the same values in the columns
// `key`. NULL matches NULL, and rows of one step never replace each other. `earlier` is what the loads before this one
// have staged for the same commit, and is part of the result.
Result<Staged> overwrite(Load& load, const std::vector<int>& key, std::span<const RowSource> steps, Staged earlier);

}  // namespace tidegate
