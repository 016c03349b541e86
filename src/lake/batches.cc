#include "lake/batches.h"

#include <arrow/array.h>
#include <arrow/compute/api_vector.h>
#include <arrow/datum.h>
#include <arrow/record_batch.h>

#include "base/arrow_result.h"

namespace tidegate {

Result<Batch> take_rows(const Batch& rows, const std::vector<uint32_t>& chosen, bool reorders) {
  if (!reorders && std::ssize(chosen) == rows->num_rows()) return rows;
  const arrow::UInt32Array indices(std::ssize(chosen), arrow::Buffer::Wrap(chosen));
  return TG_TRY(checked(arrow::compute::Take(arrow::Datum(rows), arrow::Datum(indices)))).record_batch();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): so that the parts are freed on return.
Result<Batch> concatenate(std::vector<Batch> batches) {
  return batches.size() == 1 ? batches[0] : checked(arrow::ConcatenateRecordBatches(batches));
}

Result<Changes> join_changes(std::vector<Changes> parts) {
  Changes all;
  std::vector<Batch> batches;
  for (Changes& part : parts) {
    const auto first = static_cast<uint32_t>(all.kinds.size());
    for (const auto [row, column] : part.unsent) all.unsent.push_back({first + row, column});
    all.kinds.insert(all.kinds.end(), part.kinds.begin(), part.kinds.end());
    batches.push_back(std::move(part.rows));
  }
  all.rows = TG_TRY(concatenate(std::move(batches)));
  return all;
}

Result<Batch> conform(const Batch& rows, const Schema& schema) {
  if (rows->schema()->Equals(*schema)) return rows;
  arrow::ArrayVector values;
  for (const auto& field : schema->fields()) {
    auto column = rows->GetColumnByName(field->name());
    if (column && !column->type()->Equals(field->type()))
      return fail("column " + field->name() + " came with another type");
    values.push_back(column ? column : TG_TRY(checked(arrow::MakeArrayOfNull(field->type(), rows->num_rows()))));
  }
  return arrow::RecordBatch::Make(schema, rows->num_rows(), std::move(values));
}

}  // namespace tidegate
