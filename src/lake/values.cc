#include "lake/values.h"

#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace tidegate {
namespace {

using Id = arrow::Type;

constexpr uint64_t null_hash = 0x9AE16A3B2F90404F;

// Every bit of the result depends on every bit of both arguments, and on their order.
uint64_t fold(uint64_t hash, uint64_t value) {
  uint64_t x = (hash + 0x9E3779B97F4A7C15) ^ value;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

bool is_null(const arrow::ArrayData& column, int64_t row) {
  return column.buffers[0] && !arrow::bit_util::GetBit(column.buffers[0]->data(), column.offset + row);
}

bool is_integer_like(Id::type id) {
  return id == Id::INT32 || id == Id::INT64 || id == Id::DATE32 || id == Id::TIME64 || id == Id::TIMESTAMP;
}

// For every type but lists and structs.
std::string_view bytes_at(const arrow::ArrayData& column, int64_t row) {
  const Id::type id = column.type->id();
  if (id == Id::BOOL) return arrow::bit_util::GetBit(column.buffers[1]->data(), column.offset + row) ? "1" : "0";
  if (id == Id::STRING || id == Id::BINARY) {
    const auto* offsets = column.GetValues<int32_t>(1);
    return {column.GetValues<char>(2, offsets[row]), static_cast<size_t>(offsets[row + 1] - offsets[row])};
  }
  const int64_t width = column.type->byte_width();
  return {column.GetValues<char>(1, (column.offset + row) * width), static_cast<size_t>(width)};
}

uint64_t hash_value(const arrow::ArrayData& column, int64_t row) {
  if (is_null(column, row)) return null_hash;
  uint64_t hash = 0;
  if (column.type->id() == Id::STRUCT) {
    for (const auto& member : column.child_data) hash = fold(hash, hash_value(*member, column.offset + row));
    return hash;
  }
  if (column.type->id() != Id::LIST) {
    const std::string_view bytes = bytes_at(column, row);
    return XXH3_64bits(bytes.data(), bytes.size());
  }
  const auto* offsets = column.GetValues<int32_t>(1);
  for (int64_t i = offsets[row]; i < offsets[row + 1]; ++i) hash = fold(hash, hash_value(*column.child_data[0], i));
  return hash;
}

template <typename Word>
void hash_words(const arrow::ArrayData& column, std::span<uint64_t> hashes) {
  const auto* values = column.GetValues<Word>(1);
  const bool has_nulls = column.GetNullCount() > 0;
  for (size_t i = 0; i < hashes.size(); ++i) {
    const bool null = has_nulls && is_null(column, static_cast<int64_t>(i));
    hashes[i] = null ? fold(~hashes[i], null_hash) : fold(hashes[i], values[i]);
  }
}

std::optional<int64_t> decode_integer(const std::optional<std::string>& bound) {
  const auto read = [&]<typename Int>(Int value) {
    std::memcpy(&value, bound->data(), sizeof value);
    return int64_t{value};
  };
  if (bound && bound->size() == 4) return read(int32_t{});
  if (bound && bound->size() == 8) return read(int64_t{});
  return std::nullopt;
}

template <typename T>
bool any_between(const std::vector<T>& sorted, const std::optional<T>& lower, const std::optional<T>& upper) {
  const auto first = lower ? std::ranges::lower_bound(sorted, *lower) : sorted.begin();
  return first != sorted.end() && (!upper || *first <= *upper);
}

// Sorts `values` by counting, for which it drops so many of their last bits that under two million can differ.
int sort_roughly(std::vector<int64_t>& values) {
  const auto [least, greatest] = std::ranges::minmax(values);
  const int shift = std::max(std::bit_width(static_cast<uint64_t>(greatest) - static_cast<uint64_t>(least)) - 20, 0);
  const int64_t base = least >> shift;
  std::vector<bool> is_present((greatest >> shift) - base + 1);
  for (const int64_t value : values) is_present[(value >> shift) - base] = true;
  values.clear();
  for (int64_t i = 0; i < std::ssize(is_present); ++i) {
    if (is_present[i]) values.push_back(base + i);
  }
  return shift;
}

}  // namespace

void hash_into(const arrow::ArrayData& column, std::span<uint64_t> hashes) {
  const int width = column.type->byte_width();
  if (width == 8) return hash_words<uint64_t>(column, hashes);
  if (width == 4) return hash_words<uint32_t>(column, hashes);
  for (size_t i = 0; i < hashes.size(); ++i) hashes[i] = fold(hashes[i], hash_value(column, static_cast<int64_t>(i)));
}

bool same_value(const arrow::ArrayData& a, int64_t row_a, const arrow::ArrayData& b, int64_t row_b) {
  if (is_null(a, row_a) || is_null(b, row_b)) return is_null(a, row_a) && is_null(b, row_b);
  if (a.type->id() == Id::STRUCT) {
    for (size_t i = 0; i < a.child_data.size(); ++i) {
      if (!same_value(*a.child_data[i], a.offset + row_a, *b.child_data[i], b.offset + row_b)) return false;
    }
    return true;
  }
  if (a.type->id() != Id::LIST) return bytes_at(a, row_a) == bytes_at(b, row_b);
  const int32_t* in_a = a.GetValues<int32_t>(1) + row_a;
  const int32_t* in_b = b.GetValues<int32_t>(1) + row_b;
  if (in_a[1] - in_a[0] != in_b[1] - in_b[0]) return false;
  for (int64_t i = 0; i < in_a[1] - in_a[0]; ++i) {
    if (!same_value(*a.child_data[0], in_a[0] + i, *b.child_data[0], in_b[0] + i)) return false;
  }
  return true;
}

std::optional<int64_t> integer_at(const arrow::ArrayData& column, int64_t row) {
  if (!is_integer_like(column.type->id()) || is_null(column, row)) return std::nullopt;
  return column.type->byte_width() == 4 ? column.GetValues<int32_t>(1)[row] : column.GetValues<int64_t>(1)[row];
}

bool Bounds::excludes(int64_t value) const {
  return value < decode_integer(lower).value_or(INT64_MIN) || value > decode_integer(upper).value_or(INT64_MAX);
}

bool Bounds::may_be_within(int64_t from, int64_t below) const {
  return decode_integer(lower).value_or(INT64_MIN) < below && decode_integer(upper).value_or(INT64_MAX) >= from;
}

ValueSet::ValueSet(const arrow::ArrayData& column) : has_null_(column.GetNullCount() > 0) {
  const Id::type id = column.type->id();
  ordered_ = is_integer_like(id) || id == Id::STRING || id == Id::BINARY || id == Id::FIXED_SIZE_BINARY;
  for (int64_t row = 0; ordered_ && row < column.length; ++row) {
    if (is_null(column, row)) continue;
    if (is_integer_like(id)) {
      integers_.push_back(*integer_at(column, row));
    } else {
      texts_.push_back(bytes_at(column, row));
    }
  }
  constexpr size_t most_sorted_exactly = 50'000;
  if (integers_.size() > most_sorted_exactly) {
    shift_ = sort_roughly(integers_);
  } else {
    std::ranges::sort(integers_);
  }
  std::ranges::sort(texts_);
}

bool ValueSet::may_meet(const Bounds& bounds) const {
  if (!ordered_ || (has_null_ && bounds.may_have_null)) return true;
  const auto rough = [&](const std::optional<std::string>& bound) {
    return decode_integer(bound).transform([&](int64_t value) { return value >> shift_; });
  };
  if (!integers_.empty()) return any_between(integers_, rough(bounds.lower), rough(bounds.upper));
  // Some engines order uuids as signed numbers, which can leave their bounds the wrong way round.
  if (bounds.lower && bounds.upper && *bounds.lower > *bounds.upper) return true;
  return any_between<std::string_view>(texts_, bounds.lower, bounds.upper);
}

void Fingerprint::add(const arrow::RecordBatch& batch) {
  std::vector<uint64_t> hashes(batch.num_rows());
  for (const auto& column : batch.column_data()) hash_into(*column, hashes);
  add({.rows = batch.num_rows(), .hash = std::reduce(hashes.begin(), hashes.end())});
}

void Fingerprint::add(const Fingerprint& other) {
  rows += other.rows;
  hash += other.hash;
}

std::string Fingerprint::text() const { return fmt::format("{}:{:016x}", rows, hash); }

}  // namespace tidegate
