#pragma once

#include "base/error.h"
#include "base/types.h"

namespace tidegate {

// Rows from a DuckDB that has `arrow_lossless_conversion` set, in Arrow's ordinary types. Fails for a value that those
// cannot hold, and for a time outside the years 1 to 9999.
Result<Batch> plain_values(const Batch& rows);

// Such rows, none of them, for a result that has `columns`.
Result<Batch> no_plain_values(const Schema& columns);

}  // namespace tidegate
