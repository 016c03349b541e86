#include "run/change_spool.h"

#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include <algorithm>

#include "lake/change_writer.h"
#include "run/transfer.h"

namespace tidegate {
namespace {

constexpr int64_t most_held_bytes = int64_t{128} << 20;
constexpr int64_t least_parked_bytes = int64_t{16} << 10;  // So that each of many quiet tables does not open a file.

template <typename T>
Result<std::vector<T>> read_back(Spill& spill, Spill::Piece piece) {
  const auto bytes = TG_TRY(spill.get_bytes(piece));
  const std::span values(bytes->data_as<T>(), bytes->size() / sizeof(T));
  return std::vector<T>(values.begin(), values.end());
}

}  // namespace

Result<void> ChangeSpool::take(Changes changes) {
  TG_TRY(on_rows_(changes.rows->num_rows()));
  const int64_t bytes =
      arrow::util::TotalBufferSize(*changes.rows) + std::ssize(std::as_bytes(std::span(changes.unsent)));
  usage_.bytes += bytes;
  if (usage_.bytes <= most_held_bytes || (!spill_ && bytes < least_parked_bytes)) {
    entries_.push_back({.held = std::move(changes)});
    return {};
  }
  if (!spill_) spill_.emplace(changes.rows->schema());
  const Spill::Piece rows = TG_TRY(spill_->put(*changes.rows));
  const Spill::Piece kinds = TG_TRY(spill_->put_bytes(std::as_bytes(std::span(changes.kinds))));
  const Spill::Piece unsent = TG_TRY(spill_->put_bytes(std::as_bytes(std::span(changes.unsent))));
  entries_.push_back({.rows = rows, .kinds = kinds, .unsent = unsent});
  return {};
}

Result<void> ChangeSpool::truncate() {
  entries_.push_back({.truncates = true});
  return {};
}

Result<Changes> ChangeSpool::fetch(Entry& entry) {
  if (entry.held.rows) return std::move(entry.held);
  Changes changes{.rows = TG_TRY(spill_->get(entry.rows))};
  changes.kinds = TG_TRY(read_back<Change>(*spill_, entry.kinds));
  changes.unsent = TG_TRY(read_back<Changes::Unsent>(*spill_, entry.unsent));
  return changes;
}

Result<void> ChangeSpool::apply(Table& table, Load::Options options, const Json& bookmark, const ReadStats& read,
                                TableRecord& record) {
  // In a mirror nothing outlasts the last TRUNCATE.
  const auto last_truncate = std::ranges::find_last_if(entries_, &Entry::truncates).begin();
  const bool empties = options.layout.mode == WriteMode::merge && last_truncate != entries_.end();
  if (empties) entries_.erase(entries_.begin(), last_truncate + 1);
  options.scope = empties ? Scope::whole : Scope::changes;
  if (spill_) options.chunk_bytes /= 2;  // The first chunk is the memory that we hold, but the next would come on top.

  return with_load(table, std::move(options), record, [&](Load& load) -> Result<void> {
    ChangeWriter writer(load);
    for (Entry& entry : entries_) TG_TRY(entry.truncates ? writer.truncate() : writer.take(TG_TRY(fetch(entry))));
    std::vector<Staged> staged;
    staged.push_back(TG_TRY(writer.finish()));
    if (empties) staged[0].counts.deleted += table.state()->rows;
    const bool moved = table.state()->bookmark != bookmark;
    note_commit(load, read, TG_TRY(load.commit(std::move(staged), bookmark, moved)), record);
    return table.publish();
  });
}

}  // namespace tidegate
