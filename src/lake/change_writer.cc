#include "lake/change_writer.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include <algorithm>
#include <numeric>

#include "base/arrow_result.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "iceberg/schema.h"
#include "lake/batches.h"

namespace tidegate {
namespace {

constexpr size_t least_rows_to_split = 500'000;

bool may_pick(const RowFilter& filter, const iceberg::DataFile& file, const arrow::Field& field) {
  const Bounds bounds = bounds_in_manifest(file, field);
  if (filter.below) return bounds.may_be_within(filter.from, *filter.below);
  const auto first = std::ranges::lower_bound(filter.among, bounds.lower.value_or(""));
  return first != filter.among.end() && (!bounds.upper || *first <= *bounds.upper);
}

std::vector<uint32_t> picked_rows(const RowFilter& filter, const arrow::Array& values) {
  std::vector<uint32_t> picked;
  for (uint32_t row = 0; row < values.length(); ++row) {
    if (values.IsNull(row)) continue;
    const std::optional<int64_t> value = filter.below ? integer_at(*values.data(), row) : std::nullopt;
    if (filter.below
            ? value && *value >= filter.from && *value < *filter.below
            : std::ranges::binary_search(filter.among, static_cast<const arrow::StringArray&>(values).GetView(row))) {
      picked.push_back(row);
    }
  }
  return picked;
}

}  // namespace

ChangeWriter::ChangeWriter(Load& load)
    : load_(load), rows_(load), with_history_(load.options_.layout.mode == WriteMode::append) {}

Result<void> ChangeWriter::take(Changes changes) {
  const Schema& columns = load_.options_.layout.columns;
  std::vector<uint32_t> moved_to;
  for (const auto& field : changes.rows->schema()->fields()) moved_to.push_back(columns->GetFieldIndex(field->name()));
  for (Changes::Unsent& unsent : changes.unsent) unsent.column = moved_to[unsent.column];
  changes.rows = TG_TRY(load_.admit(changes.rows));
  chunk_bytes_ += arrow::util::TotalBufferSize(*changes.rows) + changes.rows->num_rows() * bytes_to_look_up_a_row +
                  std::ssize(changes.unsent) * 2 * int64_t{sizeof(Changes::Unsent)};
  is_whole_ = is_whole_ && changes.unsent.empty();
  chunk_.push_back(std::move(changes));
  // A mirror's whole rows go to their file from where they are. Others are copied on the way, so fewer are held.
  const bool is_copied = !is_whole_ || with_history_ || load_.key_.empty();
  if (chunk_bytes_ < load_.options_.chunk_bytes / (is_copied ? 4 : 1)) return {};
  TG_TRY(flush());
  return_freed_memory();
  return {};
}

Result<void> ChangeWriter::flush() {
  TG_TRY(check_interrupt());
  if (chunk_.empty()) return {};
  chunk_bytes_ = 0;
  std::vector<Changes> parts = std::exchange(chunk_, {});
  const bool is_whole = std::exchange(is_whole_, true);
  if (with_history_) return record(TG_TRY(join_changes(std::move(parts))));
  if (load_.key_.empty()) return mirror_keyless(TG_TRY(join_changes(std::move(parts))));
  std::vector<Batch> whole;
  for (size_t i = 0; is_whole && i < parts.size(); ++i) {
    whole.push_back(std::exchange(parts[i].rows, TG_TRY(checked(parts[i].rows->SelectColumns(load_.key_)))));
  }
  return mirror_keyed(TG_TRY(join_changes(std::move(parts))), whole);
}

// If no value is unsent, `whole` has the rows and `changes` only their keys.
Result<void> ChangeWriter::mirror_keyed(const Changes& changes, const std::vector<Batch>& whole) {
  const KeyIndex index = whole.empty() ? KeyIndex(*changes.rows, load_.key_) : KeyIndex(changes.rows->column_data());
  const auto count = static_cast<uint32_t>(changes.kinds.size());
  std::vector<uint32_t> last(count);  // By the first change to each key.
  bool only_new_keys = true;
  for (uint32_t row = 0; row < count; ++row) {
    last[index.first_like(row)] = row;
    if (index.first_like(row) == row && changes.kinds[row] != Change::insert) only_new_keys = false;
  }
  std::vector<uint32_t> remaining;
  for (uint32_t row = 0; row < count; ++row) {
    if (last[index.first_like(row)] == row && changes.kinds[row] != Change::remove) remaining.push_back(row);
  }

  // A log never inserts a key that it has left in place, so a run of inserts can go on in one file.
  if (!only_new_keys) TG_TRY(rows_.close_files());
  std::vector<Match> matches;
  // Encoding is the longest of these jobs, so many rows go to two files at once.
  const size_t lanes = whole.empty()                                                           ? 0
                       : remaining.size() >= least_rows_to_split && load_.options_.threads > 1 ? 2
                                                                                               : 1;
  TG_TRY(parallel_for(1 + lanes, load_.options_.threads > 1 ? 3 : 1, [&](size_t job) -> Result<void> {
    if (job < lanes) {
      const size_t share = (remaining.size() + lanes - 1) / lanes;
      const auto rest = std::span(remaining).subspan(job * share);
      return write_some(whole, rest.first(std::min(share, rest.size())), job);
    }
    matches = TG_TRY(rows_.find(*changes.rows, index, load_.key_, !only_new_keys));
    return {};
  }));

  RowCounts& counts = rows_.staged().counts;
  counts.inserted += std::ssize(remaining);
  for (const Match& match : matches) {
    rows_.remove(match.file, match.position);
    if (changes.kinds[last[match.row]] == Change::remove) {
      ++counts.deleted;
      continue;
    }
    --counts.inserted;
    if (rows_.is_stored(match.file)) ++counts.updated;
  }
  if (changes.unsent.empty()) return {};
  const std::vector<const Match*> current = current_versions(matches, count);
  const UnsentValues values{changes, index, *load_.stored_, [&](uint32_t row) { return rows_.place_of(current[row]); }};
  return values.fill(remaining, [&](const Batch& rows) { return rows_.write(rows); });
}

Result<void> ChangeWriter::mirror_keyless(const Changes& changes) {
  std::vector<int> columns = load_.lasting_;
  columns.insert(columns.end(), load_.added_.begin(), load_.added_.end());
  const KeyIndex index(*changes.rows, columns);
  const auto count = static_cast<uint32_t>(changes.kinds.size());
  std::vector<int64_t> gain(count);  // By the first of each set of equal rows.
  for (uint32_t row = 0; row < count; ++row)
    gain[index.first_like(row)] += changes.kinds[row] == Change::remove ? -1 : 1;

  const auto is_owed = [](int64_t rows) { return rows < 0; };
  if (std::ranges::any_of(gain, is_owed)) {
    TG_TRY(rows_.close_files());
    for (const Match& match : TG_TRY(rows_.find(*changes.rows, index, columns, true))) {
      if (!is_owed(gain[match.row])) continue;
      ++gain[match.row];
      ++rows_.staged().counts.deleted;
      rows_.remove(match.file, match.position);
    }
    if (std::ranges::any_of(gain, is_owed)) return unknown_row();
  }
  std::vector<uint32_t> added;
  for (uint32_t row = 0; row < count; ++row) {
    if (gain[index.first_like(row)]-- > 0) added.push_back(row);
  }
  rows_.staged().counts.inserted += std::ssize(added);
  return rows_.write(TG_TRY(take_rows(changes.rows, added)));
}

Result<void> ChangeWriter::record(Changes changes) {
  const int64_t count = changes.rows->num_rows();
  changes.rows = TG_TRY(rows_.as_versions(changes));
  if (changes.unsent.empty()) return rows_.write(changes.rows);

  TG_TRY(rows_.close_files());
  const KeyIndex index(*changes.rows, load_.key_);
  const std::vector<Match> matches = TG_TRY(rows_.find(*changes.rows, index, load_.key_, true));
  const std::vector<const Match*> current = current_versions(matches, count);
  std::vector<uint32_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  const UnsentValues values{changes, index, *load_.stored_, [&](uint32_t row) { return rows_.place_of(current[row]); }};
  return values.fill(all, [&](const Batch& rows) { return rows_.write(rows); });
}

Result<void> ChangeWriter::truncate() {
  TG_TRY(flush());
  TG_TRY(rows_.close_files());
  const uint32_t files = TG_TRY(rows_.count_files());
  arrow::FieldVector fields = load_.stored_->fields();
  fields.resize(load_.options_.layout.columns->num_fields());
  if (!load_.key_.empty()) {
    std::erase_if(fields,
                  [&](const auto& field) { return !std::ranges::contains(load_.options_.layout.key, field->name()); });
  }
  // What it writes stays in an open file, out of sight of its own look-ups.
  for (uint32_t file = 0; file < files; ++file) {
    const Match in_file{.file = file};
    const RowPlace place = rows_.place_of(&in_file);
    int64_t end_row = 0;
    TG_TRY(scan_file(*place.folder, *place.file, arrow::schema(fields), {}, [&](const Batch& rows) -> Result<void> {
      const Batch wide = TG_TRY(conform(rows, load_.options_.layout.columns));
      const int64_t first_row = std::exchange(end_row, end_row + rows->num_rows());
      return record_deletes(file, first_row, end_row, wide);
    }));
  }
  return {};
}

Result<void> ChangeWriter::remove_where(const RowFilter& filter, const Staged::ByFile& kept) {
  const auto field = load_.stored_->GetFieldByName(filter.column);
  if (!field) return {};
  const bool records = load_.options_.layout.keeps_versions() || load_.options_.cancels;
  arrow::FieldVector fields = load_.stored_->fields();
  fields.resize(load_.options_.layout.columns->num_fields());
  std::erase_if(fields, [&](const auto& other) {
    const bool is_key = load_.key_.empty() || std::ranges::contains(load_.options_.layout.key, other->name());
    return other != field && !(records && is_key);
  });
  const std::vector<StoredFile>& files = *TG_TRY(load_.stored());
  std::ignore = TG_TRY(rows_.count_files());
  for (uint32_t file = 0; file < files.size(); ++file) {
    if (!may_pick(filter, files[file].data, *field)) continue;
    Positions spared = TG_TRY(read_deletes(load_.folder_, files[file]));
    if (kept.contains(file)) spared |= kept.at(file);
    uint32_t next_row = 0;
    TG_TRY(
        scan_file(load_.folder_, files[file].data, arrow::schema(fields), {}, [&](const Batch& rows) -> Result<void> {
          const uint32_t first_row = std::exchange(next_row, next_row + static_cast<uint32_t>(rows->num_rows()));
          std::vector<uint32_t> picked = picked_rows(filter, *rows->GetColumnByName(filter.column));
          std::erase_if(picked, [&](uint32_t row) { return spared.contains(first_row + row); });
          if (records) return picked.empty() ? Result<void>() : record_picked(file, first_row, rows, picked);
          for (const uint32_t row : picked) rows_.remove(file, first_row + row);
          rows_.staged().counts.deleted += std::ssize(picked);
          return {};
        }));
  }
  return {};
}

// Records a delete for each of the `picked` among some stored rows that is current.
Result<void> ChangeWriter::record_picked(uint32_t file, uint32_t first_row, const Batch& stored,
                                         const std::vector<uint32_t>& picked) {
  const Batch rows = TG_TRY(conform(TG_TRY(take_rows(stored, picked)), load_.options_.layout.columns));
  if (load_.key_.empty()) return record_deletes(file, first_row, first_row + stored->num_rows(), rows);
  const KeyIndex index(*rows, load_.key_);
  const std::vector<Match> matches = TG_TRY(rows_.find(*rows, index, load_.key_, false));
  const std::vector<const Match*> current = current_versions(matches, picked.size());
  std::vector<uint32_t> chosen;
  for (uint32_t row = 0; row < picked.size(); ++row) {
    const Match* newest = current[index.first_like(row)];
    if (newest != nullptr && newest->file == file && newest->position == first_row + picked[row]) chosen.push_back(row);
  }
  return record({.rows = TG_TRY(take_rows(rows, chosen)), .kinds = std::vector(chosen.size(), Change::remove)});
}

// For those of `rows`, which lie from `first_row` to before `end_row`, that are current. A key is dealt with where the
// first of its versions lies that no position delete has removed, and so once.
Result<void> ChangeWriter::record_deletes(uint32_t file, int64_t first_row, int64_t end_row, const Batch& rows) {
  std::vector<int> key = load_.key_;
  for (int column = 0; load_.key_.empty() && column < rows->num_columns(); ++column) key.push_back(column);
  const KeyIndex index(*rows, key);
  const std::vector<Match> matches = TG_TRY(rows_.find(*rows, index, key, true));
  const std::vector<const Match*> current = current_versions(matches, rows->num_rows());
  std::vector<int64_t> copies(rows->num_rows());
  std::vector<bool> met_before(rows->num_rows());
  std::vector<bool> met_here(rows->num_rows());
  for (const Match& match : matches) {
    copies[match.row] += match.is_delete ? -1 : 1;
    if (match.file < file || (match.file == file && match.position < first_row)) met_before[match.row] = true;
    if (match.file == file && match.position >= first_row && match.position < end_row) met_here[match.row] = true;
  }
  std::vector<uint32_t> chosen;
  for (uint32_t row = 0; row < copies.size(); ++row) {
    const int64_t count = load_.key_.empty() ? copies[row] : static_cast<int64_t>(current[row] != nullptr);
    if (met_here[row] && !met_before[row] && count > 0) chosen.insert(chosen.end(), count, row);
  }
  return record({.rows = TG_TRY(take_rows(rows, chosen, true)), .kinds = std::vector(chosen.size(), Change::remove)});
}

// `chosen` numbers the rows of all the batches, and rises.
Result<void> ChangeWriter::write_some(const std::vector<Batch>& batches, std::span<const uint32_t> chosen,
                                      size_t lane) {
  auto next = chosen.begin();
  uint32_t first = 0;
  for (const Batch& rows : batches) {
    std::vector<uint32_t> here;
    for (; next != chosen.end() && *next < first + rows->num_rows(); ++next) here.push_back(*next - first);
    if (!here.empty()) TG_TRY(rows_.write(TG_TRY(take_rows(rows, here)), lane));
    first += static_cast<uint32_t>(rows->num_rows());
  }
  return {};
}

Result<Staged> ChangeWriter::finish() {
  TG_TRY(flush());
  return rows_.finish();
}

}  // namespace tidegate
