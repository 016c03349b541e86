#include "lake/row_match.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <numeric>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "lake/batches.h"
#include "lake/file_reader.h"
#include "lake/lookup.h"

namespace tidegate {
namespace {

constexpr int64_t chunk_bytes = int64_t{32} << 20;
constexpr size_t looked_up_at_a_time = 400'000;

std::vector<uint32_t> listed(const Positions& positions) {
  std::vector<uint32_t> list(positions.cardinality());
  positions.toUint32Array(list.data());
  return list;
}

std::span<const uint64_t> hashes_in(const arrow::Buffer& bytes) { return bytes.span_as<uint64_t>(); }

}  // namespace

Result<std::unique_ptr<RowMatch>> RowMatch::begin(const Table& table, Options options) {
  std::unique_ptr<RowMatch> match(new RowMatch(table, std::move(options)));
  const Schema stored = table.metadata().schema();
  arrow::FieldVector fields;
  for (const std::string& name : match->options_.columns) fields.push_back(stored->GetFieldByName(name));
  match->columns_ = arrow::schema(fields);
  match->all_.resize(fields.size());
  std::iota(match->all_.begin(), match->all_.end(), 0);
  match->files_ = TG_TRY(stored_files(TG_TRY(table.manifests())));

  Staged::ByFile outdated = TG_TRY(match->outdated_versions());
  for (uint32_t file = 0; file < match->files_.size(); ++file) outdated.try_emplace(file);
  // Threads share the row groups of each file, since there may be but one.
  const int lanes = match->options_.threads;
  TG_TRY(parallel_for(match->files_.size() * lanes, lanes, [&](size_t i) {
    const auto file = static_cast<uint32_t>(i / lanes);
    return match->read_file(file, outdated.at(file), static_cast<int>(i % lanes), lanes);
  }));
  int64_t hashed = 0;
  for (const Group& group : match->groups_) hashed += static_cast<int64_t>(group.positions.cardinality());
  match->shares_ = static_cast<uint32_t>(hashed / match->options_.most_held_rows + 1);
  match->share_rows_ = hashed / match->shares_;
  if (match->shares_ == 1) TG_TRY(match->count_share(0));
  return match;
}

// Of a keyed history. A key with more than one version has one that is no insert, so only those are looked up.
Result<Staged::ByFile> RowMatch::outdated_versions() const {
  Staged::ByFile outdated;
  const Layout layout = table_.layout();
  if (!layout.keeps_versions()) return outdated;
  const Schema stored = table_.metadata().schema();
  arrow::FieldVector fields;
  std::vector<int> key;
  for (const std::string& name : layout.key) {
    key.push_back(static_cast<int>(fields.size()));
    fields.push_back(stored->GetFieldByName(name));
  }
  fields.push_back(stored->GetFieldByName(op_column));
  const Schema scanned = arrow::schema(fields);
  fields.push_back(stored->GetFieldByName(seq_column));

  std::vector<Batch> chunk;
  size_t held = 0;
  const auto look_up = [&]() -> Result<void> {
    if (std::exchange(held, 0) == 0) return {};
    const Batch rows = TG_TRY(concatenate(std::exchange(chunk, {})));
    const KeyIndex index(*rows, key);
    const std::vector<Match> matches = TG_TRY(
        find_matches({table_.folder(), files_, arrow::Schema(fields), *rows, index, key, {}, true, options_.threads}));
    const std::vector<const Match*> current = current_versions(matches, rows->num_rows());
    for (const Match& match : matches) {
      if (&match != current[match.row]) outdated[match.file].add(match.position);
    }
    return {};
  };
  for (const StoredFile& file : files_) {
    TG_TRY(scan_file(table_.folder(), file.data, scanned, {}, [&](const Batch& rows) -> Result<void> {
      const arrow::StringArray ops(rows->column_data().back());
      std::vector<uint32_t> later;
      for (uint32_t row = 0; row < ops.length(); ++row) {
        if (ops.GetView(row) != "insert") later.push_back(row);
      }
      if (!later.empty()) chunk.push_back(TG_TRY(take_rows(rows, later)));
      return (held += later.size()) >= looked_up_at_a_time ? look_up() : Result<void>();
    }));
  }
  TG_TRY(look_up());
  return outdated;
}

Result<void> RowMatch::read_file(uint32_t file, const Positions& outdated, int lane, int lanes) {
  // One row group cannot be shared, and each lane that opened its file would fetch it again.
  if (files_[file].data.split_offsets.size() == 1) lanes = 1;
  if (lane >= lanes) return {};
  const auto reader = TG_TRY(DataFileReader::open(table_.folder(), files_[file].data));
  if (lane >= reader->groups()) return {};
  const Positions gone = TG_TRY(read_deletes(table_.folder(), files_[file])) | outdated;
  const Layout layout = table_.layout();
  const auto op = layout.mode == WriteMode::append && layout.key.empty()
                      ? table_.metadata().schema()->GetFieldByName(op_column)
                      : nullptr;
  for (int group = lane; group < reader->groups(); group += lanes) {
    TG_TRY(check_interrupt());
    const auto first = static_cast<uint32_t>(reader->first_row(group));
    std::vector<uint64_t> hashes = row_hashes(*TG_TRY(reader->read_all(group, columns_)), all_);
    Group live{.file = file};
    live.positions.addRange(first, first + hashes.size());
    live.positions -= gone;
    Group deletes{.file = file, .cancels = true};
    if (op) {
      const arrow::StringArray ops(TG_TRY(reader->read(group, *op))->data());
      for (const uint32_t position : live.positions) {
        if (ops.GetView(position - first) == "delete") deletes.positions.add(position);
      }
      live.positions -= deletes.positions;
    }
    for (Group* part : {&deletes, &live}) {
      std::vector<uint64_t> some;
      const bool is_all = part->positions.cardinality() == hashes.size();
      for (const uint32_t position : is_all ? std::vector<uint32_t>() : listed(part->positions))
        some.push_back(hashes[position - first]);
      TG_TRY(keep_hashes(std::move(*part), is_all ? hashes : some));
    }
  }
  return {};
}

Result<void> RowMatch::keep_hashes(Group group, const std::vector<uint64_t>& hashes) {
  if (hashes.empty()) return {};
  group.positions.runOptimize();
  const std::scoped_lock lock(mutex_);
  group.hashes = TG_TRY(spill_.put_bytes(std::as_bytes(std::span(hashes))));
  stored_rows_ += group.cancels ? -std::ssize(hashes) : std::ssize(hashes);
  groups_.push_back(std::move(group));
  return {};
}

Result<void> RowMatch::count_share(uint32_t share) {
  counts_.emplace(share_rows_, share, shares_);
  return parallel_for(groups_.size(), options_.threads, [&](size_t i) -> Result<void> {
    counts_->add(hashes_in(*TG_TRY(spill_.get_bytes(groups_[i].hashes))), groups_[i].cancels ? -1 : 1);
    return check_interrupt();
  });
}

Result<void> RowMatch::take(const Batch& incoming) {
  const Batch rows = TG_TRY(conform(incoming, columns_));
  const std::vector<uint64_t> hashes = row_hashes(*rows, all_);
  if (shares_ == 1) return keep_strays(rows, counts_->take(hashes, false));
  const std::scoped_lock lock(mutex_);
  waiting_.push_back({TG_TRY(spill_.put(*rows)), TG_TRY(spill_.put_bytes(std::as_bytes(std::span(hashes))))});
  return {};
}

Result<void> RowMatch::keep_strays(const Batch& rows, const std::vector<uint32_t>& chosen) {
  if (chosen.empty()) return {};
  const Batch strays = TG_TRY(take_rows(rows, chosen));
  const std::scoped_lock lock(mutex_);
  strays_.push_back(TG_TRY(spill_.put(*strays)));
  return {};
}

Result<void> RowMatch::find_left_over() {
  if (counts_->is_empty()) return {};
  return parallel_for(groups_.size(), options_.threads, [&](size_t i) -> Result<void> {
    const Group& group = groups_[i];
    const std::vector<uint32_t> left = group.cancels
                                           ? std::vector<uint32_t>()
                                           : counts_->take(hashes_in(*TG_TRY(spill_.get_bytes(group.hashes))), true);
    const std::vector<uint32_t> positions = left.empty() ? left : listed(group.positions);
    const std::scoped_lock lock(mutex_);
    for (const uint32_t index : left) left_over_[group.file].add(positions[index]);
    return check_interrupt();
  });
}

Result<void> RowMatch::finish() {
  for (uint32_t share = 0; share < shares_; ++share) {
    if (shares_ > 1) TG_TRY(count_share(share));
    TG_TRY(parallel_for(waiting_.size(), options_.threads, [&](size_t i) -> Result<void> {
      for (const uint32_t row : counts_->take(hashes_in(*TG_TRY(spill_.get_bytes(waiting_[i].hashes))), false))
        waiting_[i].unmatched.add(row);
      return check_interrupt();
    }));
    TG_TRY(find_left_over());
  }
  counts_.reset();
  for (const Waiting& batch : std::exchange(waiting_, {})) {
    if (!batch.unmatched.isEmpty())
      TG_TRY(keep_strays(TG_TRY(spill_.get(batch.rows, columns_)), listed(batch.unmatched)));
  }
  return {};
}

Result<void> RowMatch::for_each_stray(const VisitBatch& visit) const {
  std::vector<Batch> chunk;
  int64_t bytes = 0;
  for (const Spill::Piece& piece : strays_) {
    bytes += piece.bytes + chunk.emplace_back(TG_TRY(spill_.get(piece, columns_)))->num_rows() * bytes_to_look_up_a_row;
    if (bytes < chunk_bytes && &piece != &strays_.back()) continue;
    TG_TRY(visit(TG_TRY(concatenate(std::exchange(chunk, {})))));
    bytes = 0;
  }
  return {};
}

Result<void> RowMatch::scan(const Staged::ByFile& chosen, const VisitStored& visit) const {
  for (const auto& [file, positions] : chosen) {
    const std::vector<uint32_t> list = listed(positions);
    std::span<const uint32_t> left = list;
    Positions others = positions;
    others.flip(0, files_[file].data.rows);
    TG_TRY(scan_file(table_.folder(), files_[file].data, columns_, others, [&](const Batch& rows) {
      return visit(rows, file, std::exchange(left, left.subspan(rows->num_rows())).first(rows->num_rows()));
    }));
  }
  return {};
}

}  // namespace tidegate
