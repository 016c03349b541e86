#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace arrow {
class Array;
class RecordBatch;
}  // namespace arrow

namespace tidegate {

// One value with every digit kept. Times are ISO 8601, bytes are \x and hex, nested values are JSON, NULL is "NULL".
// An interval must be whole microseconds, as DuckDB's are.
std::string value_text(const arrow::Array& array, int64_t row);

// The same as JSON. Numbers stay numbers, however long; NaN and the infinities become strings.
std::string value_json(const arrow::Array& array, int64_t row);

// Names a row in a message by some of its columns: `id=7, region="east"`.
std::string describe_row(const arrow::RecordBatch& batch, std::span<const int> columns, int64_t row);

}  // namespace tidegate
