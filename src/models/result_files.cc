#include "models/result_files.h"

#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "base/arrow_result.h"
#include "lake/batches.h"
#include "lake/task_writer.h"
#include "models/overwrite.h"
#include "project/model.h"

namespace tidegate {
namespace {

constexpr int64_t written_at_once = 16384;  // Rows.

Result<void> for_each(const ResultShare::Part& part, const Schema& columns, const VisitBatch& visit) {
  const arrow::StringScalar key(part.partition.value_or(""));
  std::shared_ptr<arrow::Array> keys;
  return part.rows->for_each([&](Batch rows) -> Result<void> {
    if (part.partition) {
      if (!keys || keys->length() < rows->num_rows())
        keys = TG_TRY(checked(arrow::MakeArrayFromScalar(key, rows->num_rows())));
      rows = TG_TRY(checked(rows->AddColumn(rows->num_columns(), partition_column, keys->Slice(0, rows->num_rows()))));
    }
    return visit(TG_TRY(conform(rows, columns)));
  });
}

// Many partitions share a file.
Result<Staged> append(Load& load, const Schema& columns, std::span<const ResultShare::Part> parts) {
  TaskWriter writer(load);
  // A file's encodings are chosen by its first batch, which must not be just one small partition.
  std::vector<Batch> first;
  int64_t held = 0;
  const auto flush = [&]() -> Result<void> {
    return first.empty() ? Result<void>() : writer.upsert(TG_TRY(concatenate(std::exchange(first, {}))));
  };
  for (const ResultShare::Part& part : parts) {
    TG_TRY(for_each(part, columns, [&](const Batch& batch) {
      if (held >= written_at_once) return writer.upsert(batch);
      first.push_back(batch);
      return (held += batch->num_rows()) >= written_at_once ? flush() : Result<void>();
    }));
  }
  TG_TRY(flush());
  return writer.finish();
}

}  // namespace

Result<void> ResultShare::write(Load& load, const Schema& columns, const std::vector<int>& key) {
  if (key.empty()) {
    staged = TG_TRY(append(load, columns, parts));
    return {};
  }
  std::vector<RowSource> steps;
  steps.reserve(parts.size());
  for (const Part& part : parts)
    steps.push_back({part.rows->bytes(), [&](const VisitBatch& visit) { return for_each(part, columns, visit); }});
  staged = TG_TRY(overwrite(load, key, steps, std::move(staged)));
  return {};
}

}  // namespace tidegate
