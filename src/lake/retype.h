#pragma once

#include <functional>

#include "iceberg/partition.h"
#include "lake/table.h"

namespace tidegate {

// Gives a batch the types of a schema that has the same names.
using Convert = std::function<Result<Batch>(const Batch&, const Schema&)>;

// Rewrites all rows of `table` with the types of `columns`, which has its layout's names, and commits that. It is for
// the changes of type that Iceberg cannot make in its metadata. The table must have a state, and keeps its bookmark.
// Fails as Transaction::commit does. Call Table::publish next.
Result<void> retype(Table& table, const Schema& columns, const std::vector<iceberg::PartitionRule>& partition_by,
                    const Convert& convert, int threads);

}  // namespace tidegate
