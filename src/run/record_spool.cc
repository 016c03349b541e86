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

Result<void> RecordSpool::for_each(const VisitChanges& visit) const {
  for (const Entry& entry : entries_) {
    const Batch all = entry.held ? entry.held : TG_TRY(entry.spill->get(entry.piece, entry.schema));
    TG_TRY(visit({all->Slice(entry.first, std::ssize(entry.kinds)), entry.kinds}));
  }
  return {};
}

Result<Staged> write_records(Load& load, const Schema& columns, const TableSpec& spec,
                             const std::function<Result<void>(const VisitChanges&)>& for_each) {
  if (load.keys_repeat()) {
    MergeWriter writer(load);
    TG_TRY(for_each([&](Changes changes) -> Result<void> {
      changes.rows = TG_TRY(widen(changes.rows, columns, spec));
      return writer.take(std::move(changes));
    }));
    return writer.finish();
  }
  TaskWriter writer(load);
  TG_TRY(for_each([&](const Changes& changes) -> Result<void> {
    return writer.upsert(TG_TRY(widen(changes.rows, columns, spec)));
  }));
  return writer.finish();
}

}  // namespace tidegate
