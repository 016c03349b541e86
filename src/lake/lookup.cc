#include "lake/lookup.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "iceberg/schema.h"
#include "lake/file_reader.h"
#include "lake/table.h"

namespace tidegate {
namespace {

// Sorting the incoming values of a column pays only for the first few.
constexpr size_t pruning_columns = 8;

class Search {
 public:
  explicit Search(const Lookup& lookup) : lookup_(lookup) {
    for (size_t i = 0; i < lookup.key.size(); ++i) {
      const arrow::ArrayData& values = *lookup.index.key()[i];
      if (i < pruning_columns || arrow::is_temporal(values.type->id())) {
        wanted_.emplace_back(lookup.stored.field(lookup.key[i]).get(), ValueSet(values));
      }
    }
  }

  Result<std::vector<Match>> in_file(uint32_t index) const {
    const StoredFile& file = lookup_.files[index];
    std::vector<Match> matches;
    if (!may_hold_a_key([&](const arrow::Field& field) { return bounds_in_manifest(file.data, field); }))
      return matches;

    const auto reader = TG_TRY(FileReader::open(lookup_.folder, file.data));
    std::optional<Positions> deleted;
    for (int group = 0; group < reader->groups(); ++group) {
      TG_TRY(check_interrupt());
      if (!may_hold_a_key([&](const arrow::Field& field) { return reader->bounds(group, field); })) continue;
      const auto first_row = static_cast<uint32_t>(reader->first_row(group));
      std::vector<Match> found = TG_TRY(match_keys(*reader, group));
      if (found.empty()) continue;
      if (!deleted) deleted = TG_TRY(read_deletes(lookup_.folder, file));
      std::erase_if(found, [&](const Match& match) { return deleted->contains(first_row + match.position); });

      TG_TRY(compare(*reader, group, found));
      if (lookup_.with_history) TG_TRY(read_history(*reader, group, found));
      for (Match& match : found) {
        match.file = index;
        match.position += first_row;
        matches.push_back(match);
      }
    }
    return matches;
  }

 private:
  static Bounds bounds_in_manifest(const iceberg::DataFile& file, const arrow::Field& field) {
    const auto stats = file.columns.find(iceberg::field_id(field));
    if (stats == file.columns.end()) return {};
    return {.lower = stats->second.lower, .upper = stats->second.upper, .may_have_null = stats->second.nulls != 0};
  }

  template <typename BoundsOf>
  bool may_hold_a_key(const BoundsOf& bounds_of) const {
    return std::ranges::all_of(wanted_,
                               [&](const auto& entry) { return entry.second.may_meet(bounds_of(*entry.first)); });
  }

  // Positions are within the row group, here and in the two functions below.
  Result<std::vector<Match>> match_keys(FileReader& reader, int group) const {
    KeyIndex::Columns keys;
    for (const int column : lookup_.key)
      keys.push_back(TG_TRY(reader.read(group, *lookup_.stored.field(column)))->data());
    std::vector<Match> found;
    lookup_.index.probe(keys,
                        [&](uint32_t position, uint32_t row) { found.push_back({.row = row, .position = position}); });
    return found;
  }

  Result<void> compare(FileReader& reader, int group, std::vector<Match>& matches) const {
    // A changed row usually has a new time, beyond all of its row group's. That shows without reading anything.
    for (const int column : lookup_.compared) {
      const arrow::ArrayData& incoming = *lookup_.rows.column_data()[column];
      const Bounds bounds = reader.bounds(group, *lookup_.stored.field(column));
      for (Match& match : matches) {
        const auto value = match.same ? integer_at(incoming, match.row) : std::nullopt;
        if (value && bounds.excludes(*value)) match.same = false;
      }
    }
    for (const int column : lookup_.compared) {
      if (std::ranges::none_of(matches, &Match::same)) break;
      const arrow::ArrayData& incoming = *lookup_.rows.column_data()[column];
      const auto stored = TG_TRY(reader.read(group, *lookup_.stored.field(column)));
      for (Match& match : matches) {
        match.same = match.same && same_value(incoming, match.row, *stored->data(), match.position);
      }
    }
    return {};
  }

  Result<void> read_history(FileReader& reader, int group, std::vector<Match>& matches) const {
    const arrow::StringArray ops(TG_TRY(reader.read(group, *lookup_.stored.GetFieldByName(op_column)))->data());
    const arrow::Int64Array seqs(TG_TRY(reader.read(group, *lookup_.stored.GetFieldByName(seq_column)))->data());
    for (Match& match : matches) {
      match.is_delete = ops.GetView(match.position) == "delete";
      match.seq = seqs.Value(match.position);
    }
    return {};
  }

  const Lookup& lookup_;
  std::vector<std::pair<const arrow::Field*, ValueSet>> wanted_;
};

KeyIndex::Columns columns_of(const arrow::RecordBatch& rows, const std::vector<int>& columns) {
  KeyIndex::Columns chosen;
  for (const int column : columns) chosen.push_back(rows.column_data(column));
  return chosen;
}

// How far ahead a loop over a table that outgrows the processor's cache asks for what it will need.
constexpr size_t look_ahead = 16;

// See hash_into.
bool hashes_tell_apart(const KeyIndex::Columns& key) {
  const int width = key[0]->type->byte_width();
  return key.size() == 1 && (width == 4 || width == 8) && key[0]->GetNullCount() == 0;
}

}  // namespace

KeyIndex::KeyIndex(const arrow::RecordBatch& rows, const std::vector<int>& columns)
    : KeyIndex(columns_of(rows, columns)) {}

KeyIndex::KeyIndex(Columns key) : key_(std::move(key)), hashes_(key_.at(0)->length), first_(hashes_.size()) {
  for (const auto& column : key_) hash_into(*column, hashes_);
  slots_.assign(std::bit_ceil(hashes_.size() * 2 + 1), absent);
  // Sparse while that still fits the cache.
  filter_.resize(std::max(std::clamp<size_t>(slots_.size() / 2, 1, size_t{1} << 16), slots_.size() / 8));
  filter_shift_ = std::countl_zero(filter_.size() * 64 - 1);
  const bool is_exact = hashes_tell_apart(key_);
  for (uint32_t row = 0; row < hashes_.size(); ++row) {
    if (row + look_ahead < hashes_.size()) __builtin_prefetch(&slots_[first_slot(hashes_[row + look_ahead])]);
    uint32_t& slot = slots_[slot_for(key_, row, hashes_[row], is_exact)];
    if (slot == absent) slot = row;
    first_[row] = slot;
  }
  for (const uint64_t hash : hashes_)
    filter_[(hash >> filter_shift_) / 64] |= uint64_t{1} << ((hash >> filter_shift_) % 64);
}

// The slot that holds the key of `row`, or the empty one where it would go.
size_t KeyIndex::slot_for(const Columns& others, int64_t row, uint64_t hash, bool is_exact) const {
  for (size_t slot = first_slot(hash);; slot = first_slot(slot + 1)) {
    const uint32_t held = slots_[slot];
    if (held == absent) return slot;
    bool same = hashes_[held] == hash;
    for (size_t i = 0; same && !is_exact && i < key_.size(); ++i) same = same_value(*key_[i], held, *others[i], row);
    if (same) return slot;
  }
}

void KeyIndex::probe(const Columns& others, const std::function<void(uint32_t, uint32_t)>& found) const {
  const bool is_exact = hashes_tell_apart(key_) && hashes_tell_apart(others);
  std::array<uint64_t, 4096> block;  // Small enough to stay in the processor's cache.
  std::array<uint16_t, block.size()> passed;
  for (int64_t first = 0; first < others[0]->length; first += std::ssize(block)) {
    const auto hashes = std::span(block).first(std::min(std::ssize(block), others[0]->length - first));
    std::ranges::fill(hashes, 0);
    for (const auto& column : others) hash_into(*column->Slice(first, std::ssize(hashes)), hashes);
    size_t count = 0;
    for (size_t i = 0; i < hashes.size(); ++i) {
      const uint64_t bit = hashes[i] >> filter_shift_;
      passed[count] = static_cast<uint16_t>(i);
      count += filter_[bit / 64] >> (bit % 64) & 1;
    }
    const auto slot_of = [&](size_t n) { return &slots_[first_slot(hashes[passed[std::min(n, count - 1)]])]; };
    for (size_t n = 0; n < count; ++n) {
      __builtin_prefetch(slot_of(n + 2 * look_ahead));
      if (const uint32_t soon = *slot_of(n + look_ahead); soon != absent) __builtin_prefetch(&hashes_[soon]);
      const uint32_t row = slots_[slot_for(others, first + passed[n], hashes[passed[n]], is_exact)];
      if (row != absent) found(static_cast<uint32_t>(first + passed[n]), row);
    }
  }
}

Result<std::vector<Match>> find_matches(const Lookup& lookup) {
  if (lookup.files.empty()) return {};
  const Search search(lookup);
  std::vector<std::vector<Match>> by_file(lookup.files.size());
  TG_TRY(parallel_for(by_file.size(), lookup.threads, [&](size_t file) -> Result<void> {
    by_file[file] = TG_TRY(search.in_file(static_cast<uint32_t>(file)));
    return {};
  }));
  std::vector<Match> matches;
  for (const auto& some : by_file) matches.insert(matches.end(), some.begin(), some.end());
  return matches;
}

}  // namespace tidegate
