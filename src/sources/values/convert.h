#pragma once

#include "sources/values/value_rows.h"

// Typed values in another type: exactly, or not at all.
namespace tidegate {

// The type in which the lake holds values of any Arrow type.
Type lake_type(const Type& type);

// `columns` are for those of `rows`, in their order.
Result<Batch> convert_rows(const Batch& rows, const std::vector<Destination>& columns, const TableSpec& spec,
                           ReadStats& stats);

// `rows` with the types that `schema` has for the same names.
Result<Batch> widen(const Batch& rows, const Schema& schema, const TableSpec& spec);

}  // namespace tidegate
