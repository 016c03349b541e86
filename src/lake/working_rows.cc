#include "lake/working_rows.h"

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include <numeric>
#include <ranges>

#include "base/arrow_result.h"
#include "base/parallel.h"

namespace tidegate {
namespace {

const std::vector<StoredFile> no_files;

}  // namespace

Result<uint32_t> WorkingRows::count_files() {
  if (stored_ == nullptr) stored_ = load_.replaces_ ? &no_files : TG_TRY(load_.stored());
  return static_cast<uint32_t>(stored_->size() + own_.size());
}

Result<void> WorkingRows::adopt(Staged::Adopted file) {
  gone_[TG_TRY(count_files())] = std::move(file.gone);
  own_.push_back({.data = std::move(file.file)});
  return {};
}

Result<std::vector<Match>> WorkingRows::find(const arrow::RecordBatch& rows, const KeyIndex& index,
                                             const std::vector<int>& key, bool among_own,
                                             const std::vector<int>& compared) {
  std::ignore = TG_TRY(count_files());
  const auto find_in = [&](const iceberg::TableFolder& folder, const std::vector<StoredFile>& files) {
    return find_matches({.folder = folder,
                         .files = files,
                         .stored = *load_.stored_,
                         .rows = rows,
                         .index = index,
                         .key = key,
                         .compared = compared,
                         .with_history = load_.options_.layout.mode == WriteMode::append,
                         .threads = load_.options_.threads});
  };
  std::vector<Match> matches = TG_TRY(find_in(load_.folder_, *stored_));
  for (Match& match : TG_TRY(find_in(load_.unpublished_, among_own ? own_ : no_files))) {
    match.file += static_cast<uint32_t>(stored_->size());
    matches.push_back(match);
  }
  std::erase_if(matches, [&](const Match& match) {
    const auto gone = gone_.find(match.file);
    return gone != gone_.end() && gone->second.contains(match.position);
  });
  return matches;
}

RowPlace WorkingRows::place_of(const Match* match) const {
  if (match == nullptr) return {};
  if (is_stored(match->file)) return {&load_.folder_, &(*stored_)[match->file].data, match->position};
  return {&load_.unpublished_, &own_[match->file - stored_->size()].data, match->position};
}

Result<Batch> WorkingRows::as_versions(const Changes& changes) {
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
  return arrow::RecordBatch::Make(load_.stored_, count, std::move(columns));
}

Result<void> WorkingRows::write(const Batch& rows, size_t lane) {
  if (rows->num_rows() == 0) return {};
  std::optional<DataWriter>& writer = writers_.at(lane);
  if (!writer) writer.emplace(load_.new_writer()).use_threads(load_.options_.tasks == 1 ? load_.options_.threads : 1);
  // In slices, since a file's encodings are chosen and its row groups are ended between two batches.
  constexpr int64_t slice_rows = 16384;
  const Batch numbered = arrow::RecordBatch::Make(load_.stored_, rows->num_rows(), rows->columns());
  for (int64_t first = 0; first < rows->num_rows(); first += slice_rows) {
    TG_TRY(writer->write(numbered->Slice(first, slice_rows)));
  }
  return {};
}

Result<void> WorkingRows::close_files() {
  std::array<std::vector<iceberg::DataFile>, 2> files;
  TG_TRY(parallel_for(writers_[1] ? 2 : 1, load_.options_.threads, [&](size_t lane) -> Result<void> {
    if (writers_.at(lane)) files.at(lane) = TG_TRY(writers_.at(lane)->finish());
    writers_.at(lane).reset();
    return {};
  }));
  for (iceberg::DataFile& file : std::views::join(files)) own_.push_back({.data = std::move(file)});
  return {};
}

Result<Staged> WorkingRows::finish() {
  TG_TRY(close_files());
  const auto first_own = static_cast<uint32_t>(stored_ != nullptr ? stored_->size() : 0);
  for (uint32_t i = 0; i < own_.size(); ++i) staged_.adopted.push_back({own_[i].data, std::move(gone_[first_own + i])});
  gone_.erase(gone_.lower_bound(first_own), gone_.end());
  staged_.superseded = std::move(gone_);
  return std::move(staged_);
}

}  // namespace tidegate
