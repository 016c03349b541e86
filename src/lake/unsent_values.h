#pragma once

#include <functional>
#include <vector>

#include "base/changes.h"
#include "lake/lookup.h"

namespace tidegate {

// Where a stored row is.
struct RowPlace {
  const iceberg::TableFolder* folder = nullptr;  // Null if there is no such row.
  const iceberg::DataFile* file = nullptr;
  uint32_t position = 0;
};

// Finds the values that changes did not send: in an earlier change to the same row, or else in the stored row.
struct UnsentValues {
  const Changes& changes;                      // Its rows have the columns of `stored`.
  const KeyIndex& index;                       // Over their key.
  const arrow::Schema& stored;                 // With field ids.
  std::function<RowPlace(uint32_t)> place_of;  // The row as it was before them all, by the first change to its key.

  // Calls `take` with the rows numbered in `chosen`, which rise, made whole. They come in any order, and a few at a
  // time, since a small change can stand for a large row. A value that is nowhere is ErrorKind::unlogged.
  Result<void> fill(const std::vector<uint32_t>& chosen, const VisitBatch& take) const;
};

// The error for a change to a row that the table does not have.
std::unexpected<Error> unknown_row();

}  // namespace tidegate
