#include "models/overwrite.h"

#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "lake/batches.h"
#include "lake/working_rows.h"

namespace tidegate {
namespace {

constexpr int64_t chunk_bytes = int64_t{32} << 20;

class Overwriter {
 public:
  Overwriter(Load& load, const std::vector<int>& key) : rows_(load), key_(key) {}

  WorkingRows& rows() { return rows_; }

  // What it replaces has to be gone before the first of its own rows is written.
  Result<void> write_large(const RowSource& step) {
    std::vector<Batch> chunk;
    int64_t bytes = 0;
    const auto flush = [&]() -> Result<void> {
      bytes = 0;
      if (chunk.empty()) return {};
      const Batch batch = TG_TRY(concatenate(std::exchange(chunk, {})));
      return remove_like(*batch, KeyIndex(*batch, key_));
    };
    TG_TRY(step.for_each([&](const Batch& batch) {
      chunk.push_back(batch);
      return (bytes += arrow::util::TotalBufferSize(*batch)) >= chunk_bytes ? flush() : Result<void>();
    }));
    TG_TRY(flush());
    TG_TRY(step.for_each([&](const Batch& batch) { return write(batch); }));
    return rows_.close_files();
  }

  // These are settled among themselves in memory, and so share one look-up and one file.
  Result<void> write_small(std::span<const RowSource> steps) {
    std::vector<Batch> batches;
    std::vector<size_t> step_of;
    for (size_t step = 0; step < steps.size(); ++step) {
      TG_TRY(steps[step].for_each([&](const Batch& batch) -> Result<void> {
        step_of.insert(step_of.end(), batches.emplace_back(batch)->num_rows(), step);
        return {};
      }));
    }
    if (batches.empty()) return {};
    const Batch all = TG_TRY(concatenate(std::move(batches)));
    const KeyIndex index(*all, key_);
    std::vector<size_t> last_step(step_of.size());
    for (uint32_t row = 0; row < step_of.size(); ++row) last_step[index.first_like(row)] = step_of[row];
    std::vector<uint32_t> kept;
    for (uint32_t row = 0; row < step_of.size(); ++row) {
      if (last_step[index.first_like(row)] == step_of[row]) kept.push_back(row);
    }
    TG_TRY(remove_like(*all, index));
    TG_TRY(write(TG_TRY(take_rows(all, kept))));
    return rows_.close_files();
  }

 private:
  Result<void> remove_like(const arrow::RecordBatch& batch, const KeyIndex& index) {
    for (const Match& match : TG_TRY(rows_.find(batch, index, key_, true))) rows_.remove(match.file, match.position);
    return {};
  }

  Result<void> write(const Batch& batch) {
    rows_.staged().counts.inserted += batch->num_rows();
    return rows_.write(batch);
  }

  WorkingRows rows_;
  const std::vector<int>& key_;
};

}  // namespace

Result<Staged> overwrite(Load& load, const std::vector<int>& key, std::span<const RowSource> steps, Staged earlier) {
  Overwriter writer(load, key);
  for (Staged::Adopted& file : earlier.adopted) TG_TRY(writer.rows().adopt(std::move(file)));
  writer.rows().staged().counts = earlier.counts;
  while (!steps.empty()) {
    size_t count = 0;
    for (int64_t bytes = 0; count < steps.size() && (bytes += steps[count].bytes) <= chunk_bytes;) ++count;
    TG_TRY(count == 0 ? writer.write_large(steps[0]) : writer.write_small(steps.first(count)));
    steps = steps.subspan(std::max<size_t>(count, 1));
  }
  return writer.rows().finish();
}

}  // namespace tidegate
