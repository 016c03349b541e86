#include "lake/differences.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>
#include <numeric>

#include "base/arrow_result.h"
#include "base/value_text.h"
#include "lake/batches.h"
#include "lake/change_writer.h"
#include "lake/lookup.h"
#include "lake/task_writer.h"

namespace tidegate {
namespace {

constexpr size_t most_samples = 10;
constexpr size_t most_pairs = 1000;

}  // namespace

Differences::Differences(const RowMatch& match, const Names& key, const std::string& cursor, int threads)
    : match_(match), threads_(threads), identity_(match.columns()->num_fields()), unpaired_(match.left_over()) {
  for (const std::string& name : key) key_.push_back(match.columns()->GetFieldIndex(name));
  std::iota(identity_.begin(), identity_.end(), 0);
  if (!key_.empty()) identity_ = key_;
  if (const int column = match.columns()->GetFieldIndex(cursor); column >= 0) cursor_.push_back(column);
}

Result<void> Differences::excuse(const Batch& changed) {
  std::ranges::copy(row_hashes(*TG_TRY(conform(changed, match_.columns())), identity_), std::back_inserter(excused_));
  // A few keys may be changed over and over.
  if (excused_.size() < excused_.capacity() / 8 * 7) return {};
  std::ranges::sort(excused_);
  excused_.erase(std::ranges::unique(excused_).begin(), excused_.end());
  excused_.reserve(2 * excused_.size());
  return {};
}

Result<void> Differences::excuse_if_extra(const Batch& returned) {
  std::ranges::copy(row_hashes(*TG_TRY(conform(returned, match_.columns())), identity_),
                    std::back_inserter(excused_if_extra_));
  return {};
}

std::vector<bool> Differences::excused(const arrow::RecordBatch& rows) const {
  std::vector<bool> flags;
  flags.reserve(rows.num_rows());
  for (const uint64_t hash : row_hashes(rows, identity_)) flags.push_back(std::ranges::binary_search(excused_, hash));
  return flags;
}

void Differences::count(Findings::Group& group, const arrow::RecordBatch& rows, int64_t row) const {
  ++group.rows;
  const std::span<const int> naming =
      std::span(identity_).first(key_.empty() ? std::min<size_t>(identity_.size(), 6) : key_.size());
  if (group.samples.size() < most_samples) group.samples.push_back({describe_row(rows, naming, row)});
}

Result<void> Differences::sort_strays(const Batch& rows, const IsPending& is_pending) {
  std::vector<Match> matches;
  std::vector<const Match*> partners(rows->num_rows());
  if (!key_.empty() && !unpaired_.empty()) {
    const KeyIndex index(*rows, key_);
    matches = TG_TRY(find_matches(
        {match_.table().folder(), match_.files(), *match_.columns(), *rows, index, key_, cursor_, false, threads_}));
  }
  for (const Match& match : matches) {
    const auto left = unpaired_.find(match.file);
    if (partners[match.row] == nullptr && left != unpaired_.end() && left->second.removeChecked(match.position))
      partners[match.row] = &match;
  }
  const std::vector<bool> is_excused = excused(*rows);
  std::vector<uint32_t> wrong;
  for (uint32_t row = 0; row < partners.size(); ++row) {
    const Match* old = partners[row];
    if (is_excused[row] || is_pending(old == nullptr ? Case::missing
                                      : old->same    ? Case::stood
                                                     : Case::moved,
                                      *rows, row)) {
      ++findings_.pending;
      continue;
    }
    wrong.push_back(row);
    count(old == nullptr ? findings_.missing : findings_.different, *rows, row);
    if (old == nullptr) continue;
    different_[old->file].add(old->position);
    if (pairs_.size() < most_pairs)
      pairs_[{old->file, old->position}] = Pair{TG_TRY(take_rows(rows, {row})), pairs_.size()};
  }
  if (!wrong.empty()) right_rows_.push_back(TG_TRY(spill_.put(*TG_TRY(take_rows(rows, wrong)))));
  return {};
}

Result<void> Differences::sort_left_over(const IsPending& is_pending) {
  return match_.scan(unpaired_,
                     [&](const Batch& rows, uint32_t file, std::span<const uint32_t> positions) -> Result<void> {
                       const std::vector<bool> is_excused = excused(*rows);
                       for (uint32_t row = 0; row < positions.size(); ++row) {
                         if (is_excused[row] || is_pending(Case::extra, *rows, row)) {
                           ++findings_.pending;
                           continue;
                         }
                         count(findings_.extra, *rows, row);
                         extra_[file].add(positions[row]);
                       }
                       return {};
                     });
}

Result<void> Differences::name_columns() {
  Staged::ByFile chosen;
  for (const auto& [place, pair] : pairs_) chosen[place.first].add(place.second);
  return match_.scan(chosen,
                     [&](const Batch& rows, uint32_t file, std::span<const uint32_t> positions) -> Result<void> {
                       for (uint32_t row = 0; row < positions.size(); ++row) {
                         const Pair& pair = pairs_.at({file, positions[row]});
                         for (int column = 0; column < rows->num_columns(); ++column) {
                           if (same_value(*rows->column_data()[column], row, *pair.row->column_data()[column], 0))
                             continue;
                           ++findings_.columns[rows->column_name(column)];
                           if (pair.sample < most_samples)
                             findings_.different.samples[pair.sample].columns.push_back(rows->column_name(column));
                         }
                       }
                       return {};
                     });
}

Result<Findings> Differences::sort_out(const IsPending& is_pending) {
  std::ranges::sort(excused_);
  TG_TRY(match_.for_each_stray([&](const Batch& rows) { return sort_strays(rows, is_pending); }));
  excused_.insert(excused_.end(), excused_if_extra_.begin(), excused_if_extra_.end());
  std::ranges::sort(excused_);
  TG_TRY(sort_left_over(is_pending));
  TG_TRY(name_columns());
  return findings_;
}

Result<std::vector<Staged>> Differences::mend(Load& load, bool cancels, bool removes_only) const {
  const Layout layout = match_.table().layout();
  std::vector<Staged> staged;
  TaskWriter writer(load);
  for (const Spill::Piece& piece : removes_only ? std::vector<Spill::Piece>() : right_rows_)
    TG_TRY(writer.upsert(TG_TRY(spill_.get(piece, match_.columns()))));
  if (layout.keeps_versions()) {
    TG_TRY(match_.scan(extra_, [&](const Batch& rows, uint32_t, std::span<const uint32_t>) -> Result<void> {
      return writer.remove(TG_TRY(checked(rows->SelectColumns(key_))));
    }));
  }
  Staged& own = staged.emplace_back(TG_TRY(writer.finish()));
  if (layout.keeps_versions()) return staged;
  if (cancels) {
    ChangeWriter canceller(load);
    TG_TRY(match_.scan(extra_, [&](const Batch& rows, uint32_t, std::span<const uint32_t>) {
      return canceller.take({.rows = rows, .kinds = std::vector(rows->num_rows(), Change::remove)});
    }));
    staged.push_back(TG_TRY(canceller.finish()));
    return staged;
  }
  own.superseded = extra_;
  own.counts = {.deleted = findings_.extra.rows};
  if (removes_only) return staged;
  for (const auto& [file, positions] : different_) own.superseded[file] |= positions;
  own.counts = {findings_.missing.rows, findings_.different.rows, findings_.extra.rows};
  return staged;
}

}  // namespace tidegate
