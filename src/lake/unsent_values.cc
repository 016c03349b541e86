#include "lake/unsent_values.h"

#include <arrow/array.h>
#include <arrow/array/builder_base.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/arrow_result.h"
#include "base/interrupt.h"
#include "lake/batches.h"
#include "lake/file_reader.h"

namespace tidegate {
namespace {

constexpr int64_t most_filled_bytes = int64_t{8} << 20;

// An origin is the change that has a value or, with this bit, the first change to the key of the stored row that has
// it.
constexpr uint32_t in_stored_row = uint32_t{1} << 31;

using Origins = std::map<int, std::vector<uint32_t>>;  // For each row, by column. Only columns with an unsent value.

int64_t size_of(const arrow::ArrayData& column, int64_t first, int64_t count) {
  const arrow::Type::type id = column.type->id();
  if (id != arrow::Type::STRING && id != arrow::Type::BINARY && id != arrow::Type::LIST) return 16 * count;
  const int32_t* offsets = column.GetValues<int32_t>(1) + first;
  const int64_t length = offsets[count] - offsets[0];
  return 4 * count + (id == arrow::Type::LIST ? size_of(*column.child_data[0], offsets[0], length) : length);
}

Result<Origins> trace(const Changes& changes, const KeyIndex& index) {
  const auto count = static_cast<uint32_t>(changes.kinds.size());
  std::vector<uint32_t> before(count);  // The origin of the row as it was just before each change.
  std::vector<uint32_t> latest(count, KeyIndex::absent);
  for (uint32_t row = 0; row < count; ++row) {
    const uint32_t key = index.first_like(row);
    const uint32_t earlier = std::exchange(latest[key], row);
    before[row] = changes.kinds[row] == Change::move ? before[row - 1]
                  : earlier == KeyIndex::absent      ? key | in_stored_row
                                                     : earlier;
  }
  Origins origins;
  for (const auto [row, column] : changes.unsent) {
    std::vector<uint32_t>& of_row = origins[static_cast<int>(column)];
    if (of_row.empty()) {
      of_row.resize(count);
      std::iota(of_row.begin(), of_row.end(), 0);
    }
    const bool is_stored = (before[row] & in_stored_row) != 0;
    if (!is_stored && changes.kinds[before[row]] == Change::remove) return unknown_row();
    of_row[row] = is_stored ? before[row] : of_row[before[row]];
  }
  return origins;
}

// Values of stored rows, which are asked for in the order of their files and positions.
class StoredValues {
 public:
  explicit StoredValues(const arrow::Schema& stored) : stored_(stored) {}

  // The array that has the value, and its index there.
  Result<std::pair<const arrow::ArrayData*, int64_t>> find(const RowPlace& place, int column) {
    if (place.file != file_) {
      reader_ = TG_TRY(DataFileReader::open(*place.folder, *place.file));
      file_ = place.file;
      group_ = 0;
      columns_.clear();
    }
    for (; place.position >= reader_->first_row(group_) + reader_->rows(group_); ++group_) columns_.clear();
    std::shared_ptr<arrow::Array>& values = columns_[column];
    if (!values) values = TG_TRY(reader_->read(group_, *stored_.field(column)));
    return std::pair(values->data().get(), place.position - reader_->first_row(group_));
  }

 private:
  const arrow::Schema& stored_;
  const iceberg::DataFile* file_ = nullptr;
  std::unique_ptr<DataFileReader> reader_;
  int group_ = 0;
  std::map<int, std::shared_ptr<arrow::Array>> columns_;  // Of that row group.
};

struct Incomplete {
  uint32_t row = 0;
  RowPlace place;
};

Result<void> complete(const Batch& rows, const Origins& origins, std::span<const Incomplete> incomplete,
                      StoredValues& stored, const VisitBatch& take) {
  std::map<int, std::unique_ptr<arrow::ArrayBuilder>> builders;
  for (const auto& entry : origins) {
    builders[entry.first] = TG_TRY(checked(arrow::MakeBuilder(rows->column_data()[entry.first]->type)));
  }
  std::vector<uint32_t> numbers;
  int64_t bytes = 0;
  for (const Incomplete& next : incomplete) {
    for (const auto& [column, of_row] : origins) {
      const uint32_t origin = of_row[next.row];
      std::pair<const arrow::ArrayData*, int64_t> value(rows->column_data()[column].get(), origin);
      if ((origin & in_stored_row) != 0) value = TG_TRY(stored.find(next.place, column));
      TG_TRY(checked(builders[column]->AppendArraySlice(*value.first, value.second, 1)));
      bytes += size_of(*value.first, value.second, 1);
    }
    numbers.push_back(next.row);
    if (bytes < most_filled_bytes && &next != &incomplete.back()) continue;

    TG_TRY(check_interrupt());
    arrow::ArrayVector columns = TG_TRY(take_rows(rows, std::exchange(numbers, {}), true))->columns();
    for (const auto& [column, builder] : builders) columns[column] = TG_TRY(checked(builder->Finish()));
    TG_TRY(take(arrow::RecordBatch::Make(rows->schema(), columns[0]->length(), columns)));
    bytes = 0;
  }
  return {};
}

}  // namespace

std::unexpected<Error> unknown_row() {
  return fail(ErrorKind::unlogged, "the log has a change to a row that the lake lacks");
}

Result<void> UnsentValues::fill(const std::vector<uint32_t>& chosen, const VisitBatch& take) const {
  const Origins origins = TG_TRY(trace(changes, index));
  std::vector<uint32_t> whole;
  std::vector<Incomplete> incomplete;
  for (const uint32_t row : chosen) {
    bool is_whole = true;
    RowPlace place;
    for (const auto& entry : origins) {
      const uint32_t origin = entry.second[row];
      is_whole = is_whole && origin == row;
      if ((origin & in_stored_row) == 0) continue;
      place = place_of(origin & ~in_stored_row);
      if (place.folder == nullptr) return unknown_row();
    }
    if (is_whole) {
      whole.push_back(row);
    } else {
      incomplete.push_back({row, place});
    }
  }
  TG_TRY(take(TG_TRY(take_rows(changes.rows, whole))));
  std::ranges::stable_sort(incomplete, {}, [](const Incomplete& one) {
    return std::pair(std::bit_cast<uintptr_t>(one.place.file), one.place.position);
  });
  StoredValues values(stored);
  return complete(changes.rows, origins, incomplete, values, take);
}

}  // namespace tidegate
