#pragma once

#include <cstdint>
#include <vector>

#include "base/changes.h"

namespace tidegate {

// The rows numbered in `chosen`, which rise unless `reorders`.
Result<Batch> take_rows(const Batch& rows, const std::vector<uint32_t>& chosen, bool reorders = false);

// At least one.
Result<Batch> concatenate(std::vector<Batch> batches);

Result<Changes> join_changes(std::vector<Changes> parts);

// `rows` with the columns of `schema`, found by name. Those that it lacks are NULL.
Result<Batch> conform(const Batch& rows, const Schema& schema);

}  // namespace tidegate
