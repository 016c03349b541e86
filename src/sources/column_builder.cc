#include "sources/column_builder.h"

#include <arrow/array/data.h>
#include <arrow/util/bitmap_builders.h>

#include <array>
#include <new>

#include "base/time.h"

namespace tidegate {
namespace {

template <typename T>
T allocated(arrow::Result<T> result) {
  if (!result.ok()) throw std::bad_alloc();
  return std::move(result).ValueUnsafe();
}

}  // namespace

ColumnBuilder::ColumnBuilder(Type type, bool strict)
    : type_(std::move(type)),
      id_(type_->id()),
      strict_(strict),
      width_(id_ == arrow::Type::BOOL ? 1 : std::max(type_->byte_width(), 0)) {
  for (const auto& member : type_->fields()) members_.emplace_back(member->type(), strict);
  if (id_ == arrow::Type::DECIMAL128) {
    precision_ = static_cast<const arrow::DecimalType&>(*type_).precision();
    scale_ = static_cast<const arrow::DecimalType&>(*type_).scale();
  }
  grow(1);
}

void ColumnBuilder::grow(int64_t more_bytes) {
  if (!values_.Reserve(more_bytes).ok()) throw std::bad_alloc();
}

void ColumnBuilder::append_null() {
  static constexpr std::array<char, 16> zeros{};
  if (id_ == arrow::Type::STRUCT) {
    for (ColumnBuilder& member : members_) member.append_null();
  } else if (width_ == 0) {
    offsets_.push_back(offsets_.back());
  } else {
    push(zeros.data(), width_);
  }
  nulls_.push_back(length_++);
}

void ColumnBuilder::end_list() {
  offsets_.push_back(static_cast<int32_t>(elements().length_));
  ++length_;
}

Misfit ColumnBuilder::lose(std::string_view what_happens, Misfit if_strict) {
  if (strict_) return if_strict;
  ++losses_[what_happens];
  return nullptr;
}

Misfit ColumnBuilder::append_infinite_time(bool positive) {
  const Micros time = positive ? latest_time : earliest_time;
  if (id_ == arrow::Type::DATE32) {
    append(static_cast<int32_t>(day_of(time)));
  } else {
    append(time);
  }
  return lose(positive ? "infinity became the end of year 9999" : "-infinity became the start of year 1",
              "is infinite, and `strict` is set");
}

Misfit ColumnBuilder::append_nan_decimal() {
  append_null();
  return lose("NaN became NULL", "is NaN, and `strict` is set");
}

Misfit ColumnBuilder::append_zero_date() {
  append_null();
  return lose("a zero date became NULL", "is a zero date, and `strict` is set");
}

Misfit ColumnBuilder::append_null_word() {
  append_null();
  return lose("a word such as N/A became NULL", "is not among `null_values`, and `strict` is set");
}

Misfit ColumnBuilder::count_cut_time() {
  return lose("digits beyond a microsecond were cut off", "is finer than a microsecond, and `strict` is set");
}

Misfit ColumnBuilder::count_rounding() {
  return lose("a number became the nearest floating-point one", "would be rounded, and `strict` is set");
}

std::map<std::string_view, int64_t> ColumnBuilder::losses() const {
  auto all = losses_;
  for (const ColumnBuilder& member : members_) {
    for (const auto& [what, count] : member.losses()) all[what] += count;
  }
  return all;
}

std::shared_ptr<arrow::ArrayData> ColumnBuilder::finish() {
  arrow::BufferVector buffers(1);
  if (!nulls_.empty()) {
    buffers[0] = allocated(arrow::AllocateBuffer(arrow::bit_util::BytesForBits(length_)));
    std::memset(buffers[0]->mutable_data(), 0xFF, buffers[0]->size());
    for (const int64_t row : nulls_) arrow::bit_util::ClearBit(buffers[0]->mutable_data(), row);
  }
  if (width_ == 0 && id_ != arrow::Type::STRUCT) buffers.push_back(arrow::Buffer::FromVector(offsets_));

  const int64_t bytes = values_.length();
  arrow::ArrayDataVector children;
  if (!members_.empty()) {
    for (ColumnBuilder& member : members_) children.push_back(member.finish());
  } else if (id_ == arrow::Type::BOOL) {
    buffers.push_back(allocated(arrow::internal::BytesToBits({values_.data(), static_cast<size_t>(bytes)})));
    values_.Rewind(0);
  } else {
    buffers.push_back(allocated(values_.Finish(/*shrink_to_fit=*/false)));
    grow(bytes + bytes / 16 + 1);  // The next batch will be much like this one.
  }
  auto column = arrow::ArrayData::Make(type_, length_, std::move(buffers), std::move(children), std::ssize(nulls_));
  length_ = 0;
  offsets_.resize(1);
  nulls_.clear();
  return column;
}

}  // namespace tidegate
