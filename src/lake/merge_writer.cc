#include "lake/merge_writer.h"

#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/random.h"
#include "lake/batches.h"

namespace tidegate {
namespace {

Result<Changes> take_changes(const Changes& changes, const std::vector<uint32_t>& chosen) {
  Changes some{.rows = TG_TRY(take_rows(changes.rows, chosen))};
  for (const uint32_t row : chosen) some.kinds.push_back(changes.kinds[row]);
  return some;
}

std::vector<uint32_t> last_of_each_key(const KeyIndex& index, uint32_t count) {
  std::vector<uint32_t> last(count);  // By the first row with each key.
  for (uint32_t row = 0; row < count; ++row) last[index.first_like(row)] = row;
  std::vector<uint32_t> chosen;
  for (uint32_t row = 0; row < count; ++row) {
    if (last[index.first_like(row)] == row) chosen.push_back(row);
  }
  return chosen;
}

}  // namespace

MergeWriter::MergeWriter(Load& load)
    : load_(load), rows_(load), with_history_(load.options_.layout.mode == WriteMode::append) {}

Result<void> MergeWriter::take(Changes changes) {
  changes.rows = TG_TRY(load_.admit(changes.rows));
  if (load_.options_.fingerprints) rows_.staged().fingerprint.add(*changes.rows);
  chunk_bytes_ += arrow::util::TotalBufferSize(*changes.rows) + changes.rows->num_rows() * bytes_to_look_up_a_row;
  chunk_.push_back(std::move(changes));
  return chunk_bytes_ < load_.options_.chunk_bytes ? Result<void>() : flush();
}

Result<Staged> MergeWriter::finish() {
  TG_TRY(flush());
  return rows_.finish();
}

// Whether each key is greater than all before it, as they are in most first loads. Then none repeats.
bool MergeWriter::keys_rise(const std::vector<Changes>& parts) {
  bool rise = true;
  for (const Changes& part : parts) {
    const arrow::ArrayData& keys = *part.rows->column_data()[load_.key_[0]];
    if (keys.length == 0) continue;
    if (!integer_at(keys, 0)) return false;  // No key is NULL, so none is an integer.
    const auto see_all = [&](const auto* values) {
      for (const int64_t key : std::span(values, keys.length)) {
        rise = rise && key > greatest_;
        greatest_ = std::max(greatest_.value_or(key), key);
      }
    };
    keys.type->byte_width() == 4 ? see_all(keys.GetValues<int32_t>(1)) : see_all(keys.GetValues<int64_t>(1));
  }
  return rise;
}

// For keys that rise.
Result<bool> MergeWriter::may_be_stored(const std::vector<Changes>& parts) {
  const auto first = std::ranges::find_if(parts, [](const Changes& part) { return !part.kinds.empty(); });
  if (load_.replaces_ || first == parts.end()) return false;
  const int64_t least = *integer_at(*first->rows->column_data()[load_.key_[0]], 0);
  return *greatest_ == INT64_MAX || std::ranges::any_of(*TG_TRY(load_.stored()), [&](const StoredFile& file) {
    return bounds_in_manifest(file.data, *load_.stored_->field(load_.key_[0])).may_be_within(least, *greatest_ + 1);
  });
}

Result<void> MergeWriter::flush() {
  TG_TRY(check_interrupt());
  chunk_bytes_ = 0;
  std::vector<Changes> parts = std::exchange(chunk_, {});
  if (parts.empty()) return {};
  const bool rise = keys_rise(parts);
  const auto removes = [](const Changes& part) { return std::ranges::contains(part.kinds, Change::remove); };
  if (rise && std::ranges::none_of(parts, removes) && !TG_TRY(may_be_stored(parts))) {
    for (Changes& part : parts) {
      std::ranges::fill(part.kinds, Change::insert);
      if (!with_history_) rows_.staged().counts.inserted += part.rows->num_rows();
      TG_TRY(put(part));
    }
    return {};
  }
  if (!rise) TG_TRY(rows_.close_files());
  return merge(TG_TRY(join_changes(std::move(parts))), !rise);
}

Result<void> MergeWriter::merge(Changes changes, bool among_own) {
  KeyIndex index(*changes.rows, load_.key_);
  const std::vector<uint32_t> last = last_of_each_key(index, static_cast<uint32_t>(changes.kinds.size()));
  // A fingerprint knows neither of order nor of deletes.
  bool order_counts = last.size() < changes.kinds.size() || std::ranges::contains(changes.kinds, Change::remove);
  if (last.size() < changes.kinds.size() && !with_history_) {
    changes = TG_TRY(take_changes(changes, last));
    index = KeyIndex(*changes.rows, load_.key_);
  }
  const auto count = static_cast<uint32_t>(changes.kinds.size());
  const std::vector<int> compared = load_.compared_columns();
  const std::vector<Match> matches = TG_TRY(rows_.find(*changes.rows, index, load_.key_, among_own, compared));
  const std::vector<const Match*> current = current_versions(matches, count);
  Staged& staged = rows_.staged();
  for (const Match& match : matches) {
    order_counts = order_counts || !rows_.is_stored(match.file);
    if ((with_history_ || load_.options_.window) && rows_.is_stored(match.file))
      staged.matched[match.file].add(match.position);
  }
  if (order_counts) staged.fingerprint.hash += random_id();

  const auto same_rows = [&](uint32_t a, uint32_t b) {
    return std::ranges::all_of(compared, [&](int column) {
      const arrow::ArrayData& values = *changes.rows->column_data()[column];
      return same_value(values, a, values, b);
    });
  };
  std::vector<uint32_t> latest(count);  // By the first row with each key.
  std::vector<uint32_t> chosen;
  for (uint32_t row = 0; row < count; ++row) {
    const uint32_t first = index.first_like(row);
    const uint32_t before = std::exchange(latest[first], row);
    const Match* old = current[row];
    const bool exists = row == first ? old != nullptr : changes.kinds[before] != Change::remove;
    Change& kind = changes.kinds[row];
    if (kind == Change::remove ? !exists : exists && (row == first ? old->same : same_rows(before, row))) continue;
    if (kind != Change::remove) kind = exists ? Change::update : Change::insert;
    if (with_history_ || kind != Change::remove) chosen.push_back(row);
    if (with_history_) continue;
    if (old != nullptr) rows_.remove(old->file, old->position);
    if (old == nullptr) {
      ++staged.counts.inserted;
    } else if (kind == Change::remove) {
      ++staged.counts.deleted;
    } else if (rows_.is_stored(old->file)) {
      ++staged.counts.updated;
    }
  }
  return put(TG_TRY(take_changes(changes, chosen)));
}

Result<void> MergeWriter::put(const Changes& changes) {
  return rows_.write(with_history_ ? TG_TRY(rows_.as_versions(changes)) : changes.rows);
}

}  // namespace tidegate
