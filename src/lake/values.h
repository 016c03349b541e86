#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace arrow {
class Array;
struct ArrayData;
class RecordBatch;
}  // namespace arrow

// Hashing, comparing and bounding the values of the lake's types. Two values are the same if their bytes are:
// NULL is the same as NULL, NaN as NaN, and 0.0 is not -0.0.
namespace tidegate {

// Folds each value of `column` into the hash of its row. From equal hashes, different values of four or eight bytes
// always give different ones.
void hash_into(const arrow::ArrayData& column, std::span<uint64_t> hashes);

// Both columns must have one type.
bool same_value(const arrow::ArrayData& a, int64_t row_a, const arrow::ArrayData& b, int64_t row_b);

// The value of a column of ints, longs, dates or times. Nothing for NULL and for other types.
std::optional<int64_t> integer_at(const arrow::ArrayData& column, int64_t row);

// What is known of the values in some stored rows, with bounds encoded as Iceberg and Parquet both do.
struct Bounds {
  std::optional<std::string> lower, upper;
  bool may_have_null = true;

  // Only for a column that integer_at can read.
  bool excludes(int64_t value) const;
  bool may_be_within(int64_t from, int64_t below) const;
};

// The values of a column, sorted, for asking whether stored rows might hold one of them. `column` must outlive it.
class ValueSet {
 public:
  explicit ValueSet(const arrow::ArrayData& column);

  bool may_meet(const Bounds& bounds) const;

 private:
  bool ordered_ = true;  // False for a type whose bounds we do not compare.
  bool has_null_ = false;
  int shift_ = 0;  // How many bits `integers_` have lost, because there were too many to sort.
  std::vector<int64_t> integers_;
  std::vector<std::string_view> texts_;
};

// Tells sets of rows apart, whatever their order or batches. It is stored, so it must be the same in every release.
struct Fingerprint {
  int64_t rows = 0;
  uint64_t hash = 0;

  void add(const arrow::RecordBatch& batch);
  void add(const Fingerprint& other);
  std::string text() const;
};

}  // namespace tidegate
