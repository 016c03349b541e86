#include "run/record_spool.h"

#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "lake/merge_writer.h"
#include "lake/task_writer.h"
#include "sources/values/convert.h"

namespace tidegate {
namespace {

constexpr int64_t most_held_bytes = int64_t{48} << 20;

}  // namespace

Result<void> RecordSpool::add(Changes changes, SpoolRoom& room) {
  Entry entry{.schema = changes.rows->schema(), .kinds = std::move(changes.kinds)};
  room.bytes_ += arrow::util::TotalBufferSize(*changes.rows);
  if (room.bytes_ <= most_held_bytes) {
    entry.held = std::move(changes.rows);
  } else {
    entry.piece = TG_TRY(room.spill_->put(*changes.rows));
    entry.spill = room.spill_;
  }
  entries_.push_back(std::move(entry));
  return {};
}

RecordSpool RecordSpool::split_off(int64_t count) {
  RecordSpool first;
  while (count > 0 && !entries_.empty()) {
    Entry& entry = entries_.front();
    const int64_t taken = std::min(count, std::ssize(entry.kinds));
    count -= taken;
    first.entries_.emplace_back(entry).kinds.resize(taken);
    entry.first += taken;
    entry.kinds.erase(entry.kinds.begin(), entry.kinds.begin() + taken);
    if (entry.kinds.empty()) entries_.pop_front();
  }
  return first;
}

int64_t RecordSpool::size() const {
  int64_t count = 0;
  for (const Entry& entry : entries_) count += std::ssize(entry.kinds);
  return count;
}

Result<Staged> RecordSpool::write(Load& load, const Schema& columns, const TableSpec& spec) const {
  const auto rows_of = [&](const Entry& entry) -> Result<Batch> {
    const Batch all = entry.held ? entry.held : TG_TRY(entry.spill->get(entry.piece, entry.schema));
    return widen(all->Slice(entry.first, std::ssize(entry.kinds)), columns, spec);
  };
  if (load.keys_repeat()) {
    MergeWriter writer(load);
    for (const Entry& entry : entries_) TG_TRY(writer.take({TG_TRY(rows_of(entry)), entry.kinds}));
    return writer.finish();
  }
  TaskWriter writer(load);
  for (const Entry& entry : entries_) TG_TRY(writer.upsert(TG_TRY(rows_of(entry))));
  return writer.finish();
}

}  // namespace tidegate
