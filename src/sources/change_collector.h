#pragma once

#include <vector>

#include "base/changes.h"
#include "sources/row_query.h"

namespace tidegate {

// Gathers one table's changes into batches, and hands each to a sink. The batches are small, because every table
// of a stream has one open.
class ChangeCollector {
 public:
  // `sink` must outlive it.
  ChangeCollector(std::vector<Output> columns, bool strict, ChangeSink& sink);

  const std::vector<Output>& outputs() const { return outputs_; }
  ColumnBuilder& column(size_t index) { return columns_[index]; }

  // In place of a value: see Changes::Unsent.
  void leave_unsent(size_t index);

  // Call once every column has had a value. `bytes` is the row's size as the source sent it.
  Result<void> end_change(Change kind, int64_t bytes) {
    constexpr size_t batch_rows = 4096;
    constexpr int64_t batch_bytes = int64_t{256} << 10;
    kinds_.push_back(kind);
    bytes_ += bytes;
    if (kinds_.size() < batch_rows && bytes_ < batch_bytes) [[likely]] {
      return {};
    }
    return flush();
  }

  // In place of that, for the remove that a move follows.
  void end_old_key() { kinds_.push_back(Change::remove); }

  Result<void> truncate();
  Result<ReadStats> finish();

 private:
  Result<void> flush();

  std::vector<Output> outputs_;
  ChangeSink& sink_;
  Schema schema_;
  std::vector<ColumnBuilder> columns_;
  std::vector<Change> kinds_;  // Of the open batch, as are the next two.
  std::vector<Changes::Unsent> unsent_;
  int64_t bytes_ = 0;
  ReadStats stats_;
};

}  // namespace tidegate
