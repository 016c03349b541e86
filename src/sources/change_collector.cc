#include "sources/change_collector.h"

#include <arrow/record_batch.h>

#include <algorithm>

#include "base/interrupt.h"

namespace tidegate {

ChangeCollector::ChangeCollector(std::vector<Output> columns, bool strict, ChangeSink& sink)
    : outputs_(std::move(columns)), sink_(sink), schema_(schema_of(outputs_)) {
  for (const Output& column : outputs_) columns_.emplace_back(column.type, strict);
}

void ChangeCollector::leave_unsent(size_t index) {
  columns_[index].append_null();
  unsent_.push_back({static_cast<uint32_t>(kinds_.size()), static_cast<uint32_t>(index)});
}

Result<void> ChangeCollector::flush() {
  TG_TRY(check_interrupt());
  if (kinds_.empty()) return {};
  arrow::ArrayDataVector values;
  for (ColumnBuilder& column : columns_) values.push_back(column.finish());
  const int64_t count = std::ssize(kinds_);
  stats_.rows += count - std::ranges::count(kinds_, Change::move);
  stats_.bytes += std::exchange(bytes_, 0);
  return sink_.take({arrow::RecordBatch::Make(schema_, count, std::move(values)), std::exchange(kinds_, {}),
                     std::exchange(unsent_, {})});
}

Result<void> ChangeCollector::truncate() {
  TG_TRY(flush());
  return sink_.truncate();
}

Result<ReadStats> ChangeCollector::finish() {
  TG_TRY(flush());
  count_losses(outputs_, columns_, stats_);
  return stats_;
}

}  // namespace tidegate
