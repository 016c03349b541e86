#include "lake/change_writer.h"

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/byte_size.h>
#include <malloc.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/arrow_result.h"
#include "base/interrupt.h"
#include "base/parallel.h"
#include "lake/batches.h"

namespace tidegate {
namespace {

constexpr size_t least_rows_to_split = 500'000;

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

// By the first row with each key: its newest stored version, unless that is a delete.
std::vector<const Match*> current_versions(const std::vector<Match>& matches, size_t rows) {
  std::vector<const Match*> current(rows);
  for (const Match& match : matches) {
    if (current[match.row] == nullptr || match.seq > current[match.row]->seq) current[match.row] = &match;
  }
  std::ranges::replace_if(current, [](const Match* match) { return match != nullptr && match->is_delete; }, nullptr);
  return current;
}

}  // namespace

ChangeWriter::ChangeWriter(Load& load) : load_(load), with_history_(load.options_.layout.mode == WriteMode::append) {}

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
  // The next chunk has other threads, which would not use what these have freed.
  arrow::default_memory_pool()->ReleaseUnused();
  ::malloc_trim(0);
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
  if (!only_new_keys) TG_TRY(close_files());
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
    matches = TG_TRY(find(*changes.rows, index, load_.key_, !only_new_keys));
    return {};
  }));

  RowCounts& counts = staged_.counts;
  counts.inserted += std::ssize(remaining);
  for (const Match& match : matches) {
    gone_[match.file].add(match.position);
    if (changes.kinds[last[match.row]] == Change::remove) {
      ++counts.deleted;
      continue;
    }
    --counts.inserted;
    if (match.file < stored_->size()) ++counts.updated;
  }
  if (changes.unsent.empty()) return {};
  const std::vector<const Match*> current = current_versions(matches, count);
  const UnsentValues values{changes, index, *load_.stored_, [&](uint32_t row) { return place_of(current[row]); }};
  return values.fill(remaining, [&](const Batch& rows) { return write(rows); });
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
    TG_TRY(close_files());
    for (const Match& match : TG_TRY(find(*changes.rows, index, columns, true))) {
      if (!is_owed(gain[match.row])) continue;
      ++gain[match.row];
      ++staged_.counts.deleted;
      gone_[match.file].add(match.position);
    }
    if (std::ranges::any_of(gain, is_owed)) return unknown_row();
  }
  std::vector<uint32_t> added;
  for (uint32_t row = 0; row < count; ++row) {
    if (gain[index.first_like(row)]-- > 0) added.push_back(row);
  }
  staged_.counts.inserted += std::ssize(added);
  return write(TG_TRY(take_rows(changes.rows, added)));
}

Result<void> ChangeWriter::record(Changes changes) {
  const int64_t count = changes.rows->num_rows();
  arrow::StringBuilder ops;
  RowCounts& counts = staged_.counts;
  for (const Change kind : changes.kinds) {
    ++(kind == Change::remove ? counts.deleted : kind == Change::update ? counts.updated : counts.inserted);
    TG_TRY(checked(ops.Append(kind == Change::remove ? "delete" : kind == Change::update ? "update" : "insert")));
  }
  std::vector<int64_t> seqs(count);
  std::iota(seqs.begin(), seqs.end(), load_.first_seq_ + staged_.numbered);
  staged_.numbered += count;
  arrow::ArrayVector columns = changes.rows->columns();
  columns.push_back(TG_TRY(checked(ops.Finish())));
  columns.push_back(std::make_shared<arrow::Int64Array>(count, arrow::Buffer::FromVector(std::move(seqs))));
  const arrow::TimestampScalar loaded_at(load_.started_at_, timestamptz_type());
  columns.push_back(TG_TRY(checked(arrow::MakeArrayFromScalar(loaded_at, count))));
  changes.rows = arrow::RecordBatch::Make(load_.stored_, count, std::move(columns));
  if (changes.unsent.empty()) return write(changes.rows);

  TG_TRY(close_files());
  const KeyIndex index(*changes.rows, load_.key_);
  const std::vector<Match> matches = TG_TRY(find(*changes.rows, index, load_.key_, true));
  const std::vector<const Match*> current = current_versions(matches, count);
  std::vector<uint32_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  const UnsentValues values{changes, index, *load_.stored_, [&](uint32_t row) { return place_of(current[row]); }};
  return values.fill(all, [&](const Batch& rows) { return write(rows); });
}

Result<void> ChangeWriter::truncate() {
  TG_TRY(flush());
  TG_TRY(close_files());
  stored_ = TG_TRY(load_.stored());
  arrow::FieldVector fields = load_.stored_->fields();
  fields.resize(load_.options_.layout.columns->num_fields());
  if (!load_.key_.empty()) {
    std::erase_if(fields,
                  [&](const auto& field) { return !std::ranges::contains(load_.options_.layout.key, field->name()); });
  }
  // What it writes stays in an open file, out of sight of its own look-ups.
  for (uint32_t file = 0; file < stored_->size() + own_.size(); ++file) {
    const Match in_file{.file = file};
    const RowPlace place = place_of(&in_file);
    int64_t first_row = 0;
    TG_TRY(scan_file(*place.folder, *place.file, arrow::schema(fields), {}, [&](const Batch& rows) -> Result<void> {
      const Batch wide = TG_TRY(conform(rows, load_.options_.layout.columns));
      return record_deletes(file, std::exchange(first_row, first_row + rows->num_rows()), wide);
    }));
  }
  return {};
}

// For those of some stored `rows` that are current. A key is dealt with where its first version lies, and so once.
Result<void> ChangeWriter::record_deletes(uint32_t file, int64_t first_row, const Batch& rows) {
  std::vector<int> key = load_.key_;
  for (int column = 0; load_.key_.empty() && column < rows->num_columns(); ++column) key.push_back(column);
  const KeyIndex index(*rows, key);
  const std::vector<Match> matches = TG_TRY(find(*rows, index, key, true));
  const std::vector<const Match*> current = current_versions(matches, rows->num_rows());
  std::vector<int64_t> copies(rows->num_rows());
  std::vector<bool> met_before(rows->num_rows());
  for (const Match& match : matches) {
    copies[match.row] += match.is_delete ? -1 : 1;
    if (match.file < file || (match.file == file && match.position < first_row)) met_before[match.row] = true;
  }
  std::vector<uint32_t> chosen;
  for (uint32_t row = 0; row < copies.size(); ++row) {
    const int64_t count = load_.key_.empty() ? copies[row] : static_cast<int64_t>(current[row] != nullptr);
    if (!met_before[row] && count > 0) chosen.insert(chosen.end(), count, row);
  }
  return record({.rows = TG_TRY(take_rows(rows, chosen, true)), .kinds = std::vector(chosen.size(), Change::remove)});
}

Result<std::vector<Match>> ChangeWriter::find(const arrow::RecordBatch& rows, const KeyIndex& index,
                                              const std::vector<int>& key, bool among_own) {
  static const std::vector<StoredFile> none;
  if (stored_ == nullptr) stored_ = load_.replaces_ ? &none : TG_TRY(load_.stored());
  const auto find_in = [&](const iceberg::TableFolder& folder, const std::vector<StoredFile>& files) {
    return find_matches({.folder = folder,
                         .files = files,
                         .stored = *load_.stored_,
                         .rows = rows,
                         .index = index,
                         .key = key,
                         .with_history = with_history_,
                         .threads = load_.options_.threads});
  };
  std::vector<Match> matches = TG_TRY(find_in(load_.folder_, *stored_));
  for (Match& match : TG_TRY(find_in(load_.unpublished_, among_own ? own_ : none))) {
    match.file += static_cast<uint32_t>(stored_->size());
    matches.push_back(match);
  }
  std::erase_if(matches, [&](const Match& match) {
    const auto gone = gone_.find(match.file);
    return gone != gone_.end() && gone->second.contains(match.position);
  });
  return matches;
}

RowPlace ChangeWriter::place_of(const Match* match) const {
  if (match == nullptr) return {};
  if (match->file < stored_->size()) return {&load_.folder_, &(*stored_)[match->file].data, match->position};
  return {&load_.unpublished_, &own_[match->file - stored_->size()].data, match->position};
}

Result<void> ChangeWriter::write(const Batch& rows, size_t lane) {
  if (rows->num_rows() == 0) return {};
  std::optional<DataWriter>& writer = writers_.at(lane);
  if (!writer) writer.emplace(load_.new_writer());
  // In slices, since a file's encodings are chosen and its row groups are ended between two batches.
  constexpr int64_t slice_rows = 16384;
  const Batch numbered = arrow::RecordBatch::Make(load_.stored_, rows->num_rows(), rows->columns());
  for (int64_t first = 0; first < rows->num_rows(); first += slice_rows) {
    TG_TRY(writer->write(numbered->Slice(first, slice_rows)));
  }
  return {};
}

// `chosen` numbers the rows of all the batches, and rises.
Result<void> ChangeWriter::write_some(const std::vector<Batch>& batches, std::span<const uint32_t> chosen,
                                      size_t lane) {
  auto next = chosen.begin();
  uint32_t first = 0;
  for (const Batch& rows : batches) {
    std::vector<uint32_t> here;
    for (; next != chosen.end() && *next < first + rows->num_rows(); ++next) here.push_back(*next - first);
    if (!here.empty()) TG_TRY(write(TG_TRY(take_rows(rows, here)), lane));
    first += static_cast<uint32_t>(rows->num_rows());
  }
  return {};
}

Result<void> ChangeWriter::close_files() {
  std::array<std::vector<iceberg::DataFile>, 2> files;
  TG_TRY(parallel_for(writers_[1] ? 2 : 1, load_.options_.threads, [&](size_t lane) -> Result<void> {
    if (writers_.at(lane)) files.at(lane) = TG_TRY(writers_.at(lane)->finish());
    writers_.at(lane).reset();
    return {};
  }));
  for (iceberg::DataFile& file : std::views::join(files)) own_.push_back({.data = std::move(file)});
  return {};
}

Result<Staged> ChangeWriter::finish() {
  TG_TRY(flush());
  TG_TRY(close_files());
  const auto first_own = static_cast<uint32_t>(stored_ != nullptr ? stored_->size() : 0);
  for (uint32_t i = 0; i < own_.size(); ++i) staged_.adopted.push_back({own_[i].data, std::move(gone_[first_own + i])});
  gone_.erase(gone_.lower_bound(first_own), gone_.end());
  staged_.superseded = std::move(gone_);
  return std::move(staged_);
}

}  // namespace tidegate
