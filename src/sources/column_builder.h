#pragma once

#include <arrow/buffer_builder.h>
#include <arrow/type_fwd.h>

#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/types.h"

namespace tidegate {

// Why a value cannot be stored, as the end of a sentence that starts "the value ...". Null if it can.
// A bare pointer to a literal, because it is returned for every value and must fit in a register.
using Misfit = const char*;

inline constexpr Misfit garbled = "arrived in a form that is not known";

// Collects the values of one column in Arrow's layout. Nothing here is virtual or allocates for a single value,
// because every value of a load passes through it. After a misfit the builder must not be used again.
class ColumnBuilder {
 public:
  // With `strict`, the values that a documented rule would change are misfits.
  ColumnBuilder(Type type, bool strict);

  const arrow::DataType& type() const { return *type_; }
  arrow::Type::type id() const { return id_; }
  int precision() const { return precision_; }
  int scale() const { return scale_; }

  void append_null();

  // `T` must be as wide as the type: bool, int32_t, int64_t, float, double or Int128.
  template <typename T>
  void append(T value) {
    push(&value, sizeof value);
    ++length_;
  }

  // For text, binary and uuids.
  void append_bytes(std::string_view bytes) {
    push(bytes.data(), std::ssize(bytes));
    if (width_ == 0) offsets_.push_back(static_cast<int32_t>(values_.length()));
    ++length_;
  }

  // A list is its elements, appended here, and then end_list.
  ColumnBuilder& elements() { return members_[0]; }
  void end_list();

  // A struct is one value for each of its members, and then end_struct.
  std::span<ColumnBuilder> members() { return members_; }
  void end_struct() { ++length_; }

  int64_t length() const { return length_; }
  bool has_nulls() const { return !nulls_.empty(); }

  // The values that have no place in Iceberg. Each is counted.
  Misfit append_infinite_time(bool positive);
  Misfit append_nan_decimal();
  Misfit append_zero_date();
  Misfit append_null_word();
  Misfit count_rounding();
  Misfit count_cut_time();

  // How many values were changed so far, by what became of them.
  std::map<std::string_view, int64_t> losses() const;

  // The values since the last call.
  std::shared_ptr<arrow::ArrayData> finish();

 private:
  void push(const void* data, int64_t size) {
    if (values_.length() + size > values_.capacity()) [[unlikely]] {
      grow(size);
    }
    values_.UnsafeAppend(data, size);
  }

  void grow(int64_t more_bytes);
  Misfit lose(std::string_view what_happens, Misfit if_strict);

  Type type_;
  arrow::Type::type id_;
  bool strict_;
  int width_;  // 0 for text, binary, lists and structs. A boolean takes a byte until `finish`.
  int precision_ = 0;
  int scale_ = 0;
  int64_t length_ = 0;
  arrow::BufferBuilder values_;
  std::vector<int32_t> offsets_{0};
  std::vector<int64_t> nulls_;
  std::vector<ColumnBuilder> members_;
  std::map<std::string_view, int64_t> losses_;
};

}  // namespace tidegate
