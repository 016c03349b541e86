#pragma once

#include <functional>

#include "base/text.h"
#include "base/types.h"
#include "store/handover.h"

// Batches on their way from one task of a cluster to another.
namespace tidegate {

// Leaves all that `for_each` shows it, whose columns may differ. Gives the names of the pieces.
Result<Names> leave_batches(const Handover& handover, const std::function<Result<void>(const VisitBatch&)>& for_each);

Result<void> take_batches(const Handover& handover, const Names& pieces, const VisitBatch& visit);

}  // namespace tidegate
