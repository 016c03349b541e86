#include "lake/data_writer.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>
#include <fmt/format.h>

#include "base/interrupt.h"
#include "base/text.h"
#include "iceberg/schema.h"
#include "lake/batches.h"

namespace tidegate {
namespace {

constexpr int64_t most_partitions = 50'000;

}  // namespace

DataWriter::DataWriter(iceberg::NewFiles& files, Schema schema, iceberg::PartitionSpec spec, int64_t held_bytes)
    : files_(files), schema_(std::move(schema)), spec_(std::move(spec)), most_held_bytes_(held_bytes), spill_(schema_) {
  for (const iceberg::PartitionField& field : spec_.fields) {
    for (int column = 0; column < schema_->num_fields(); ++column) {
      if (iceberg::field_id(*schema_->field(column)) == field.source_id) sources_.push_back(column);
    }
  }
  if (spec_.fields.empty()) writer_ = std::make_unique<FileWriter>(files_, schema_);
}

void DataWriter::use_threads(int threads) {
  if (spec_.fields.empty()) writer_->use_threads(threads);
}

Result<void> DataWriter::write(const Batch& rows) {
  if (spec_.fields.empty()) return writer_->write(rows);
  iceberg::Partition partition(spec_.fields.size());
  auto entry = partitions_.end();
  for (int64_t row = 0; row < rows->num_rows(); ++row) {
    for (size_t i = 0; i < partition.size(); ++i) {
      partition[i] = spec_.fields[i].transform.apply(*rows->column_data()[sources_.at(i)], row);
    }
    if (entry == partitions_.end() || entry->first != partition) entry = partitions_.try_emplace(partition).first;
    entry->second.held.push_back(held_rows_++);
  }
  if (std::ssize(partitions_) > most_partitions) {
    return fail(fmt::format("its rows fall in more than {} partitions", thousands(most_partitions)),
                "choose a coarser `partition_by`, such as month(...) or bucket(16, ...)");
  }
  held_.push_back(rows);
  held_bytes_ += arrow::util::TotalBufferSize(*rows);
  return held_bytes_ >= most_held_bytes_ ? sort_out(false) : Result<void>();
}

Result<std::vector<iceberg::DataFile>> DataWriter::finish() {
  TG_TRY(sort_out(true));
  TG_TRY(close());
  return std::move(finished_);
}

Result<void> DataWriter::sort_out(bool finishing) {
  // The open partition comes first, so that its rows go in before its file is closed.
  std::vector<Partitions::value_type*> order;
  for (auto& partition : partitions_) {
    if (partition.second.held.empty() && (!finishing || partition.second.parked.empty())) continue;
    order.insert(writer_ && partition.first == open_partition_ ? order.begin() : order.end(), &partition);
  }
  std::vector<uint32_t> numbers;
  for (const auto* partition : order)
    numbers.insert(numbers.end(), partition->second.held.begin(), partition->second.held.end());
  const Batch sorted =
      numbers.empty() ? nullptr : TG_TRY(take_rows(TG_TRY(concatenate(std::move(held_))), numbers, order.size() > 1));
  held_.clear();
  held_bytes_ = held_rows_ = 0;

  int64_t first = 0;
  for (auto* partition : order) {
    TG_TRY(check_interrupt());
    const int64_t count = std::ssize(std::exchange(partition->second.held, {}));
    const Batch rows = count > 0 ? sorted->Slice(std::exchange(first, first + count), count) : nullptr;
    // Rows often come in the order of their partitions, and then need no parking.
    const bool streams =
        finishing || count * 4 >= std::ssize(numbers) * 3 || (writer_ && partition->first == open_partition_);
    if (!streams) {
      partition->second.parked.push_back(TG_TRY(spill_.put(*rows)));
      continue;
    }
    TG_TRY(open(*partition));
    if (rows) TG_TRY(writer_->write(rows));
  }
  return {};
}

// Makes it the open partition, and writes its parked rows.
Result<void> DataWriter::open(Partitions::value_type& partition) {
  if (writer_ && partition.first == open_partition_) return {};
  TG_TRY(close());
  writer_ = std::make_unique<FileWriter>(files_, schema_);
  open_partition_ = partition.first;
  const std::vector<Spill::Piece> parked = std::exchange(partition.second.parked, {});
  for (auto piece = parked.begin(); piece != parked.end();) {
    std::vector<Batch> some;
    for (int64_t bytes = 0; piece != parked.end() && bytes <= most_held_bytes_ / 4; ++piece) {
      some.push_back(TG_TRY(spill_.get(*piece)));
      bytes += piece->bytes;
    }
    TG_TRY(writer_->write(TG_TRY(concatenate(std::move(some)))));
  }
  return {};
}

Result<void> DataWriter::close() {
  if (!writer_) return {};
  for (iceberg::DataFile& file : TG_TRY(std::exchange(writer_, nullptr)->finish())) {
    file.spec_id = spec_.id;
    file.partition = open_partition_;
    finished_.push_back(std::move(file));
  }
  return {};
}

}  // namespace tidegate
