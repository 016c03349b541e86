#include "lake/key_index.h"

#include <arrow/array/data.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <array>
#include <bit>

#include "lake/values.h"

namespace tidegate {
namespace {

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

KeyIndex::KeyIndex(Columns key) : key_(std::move(key)), first_(key_.at(0)->length) {
  const bool is_one_word = hashes_tell_apart(key_) && !first_.empty();
  if (is_one_word && (key_[0]->type->byte_width() == 8 ? index_by_rank<int64_t>() : index_by_rank<int32_t>())) return;
  index_by_hash();
}

std::vector<KeyIndex::Hit> KeyIndex::probe(const Columns& others) const {
  if (words_.empty()) return probe_by_hash(others);
  return key_[0]->type->byte_width() == 8 ? probe_by_rank<int64_t>(*others[0]) : probe_by_rank<int32_t>(*others[0]);
}

// Unless the keys lie too far apart.
template <typename Int>
bool KeyIndex::index_by_rank() {
  const std::span values(key_[0]->GetValues<Int>(1), first_.size());
  const auto [least, greatest] = std::ranges::minmax(values);
  least_ = static_cast<uint64_t>(least);
  const uint64_t last_word = (static_cast<uint64_t>(greatest) - least_) / 64;
  if (last_word >= 2 * std::max<size_t>(values.size(), 100'000)) return false;
  words_.resize(last_word + 1);
  for (const Int value : values) {
    const uint64_t offset = static_cast<uint64_t>(value) - least_;
    words_[offset / 64].bits |= uint64_t{1} << (offset % 64);
  }
  uint32_t keys = 0;
  for (Word& word : words_) word.below = std::exchange(keys, keys + std::popcount(word.bits));
  slots_.assign(keys, absent);
  for (size_t row = 0; row < values.size(); ++row) first_[row] = rank_of(static_cast<uint64_t>(values[row]) - least_);
  for (uint32_t row = 0; row < values.size(); ++row) {
    uint32_t& slot = slots_[first_[row]];
    first_[row] = slot = std::min(slot, row);
  }
  return true;
}

uint32_t KeyIndex::rank_of(uint64_t offset) const {
  const Word& word = words_[offset / 64];
  return word.below + std::popcount(word.bits & ((uint64_t{1} << (offset % 64)) - 1));
}

template <typename Int>
std::vector<KeyIndex::Hit> KeyIndex::probe_by_rank(const arrow::ArrayData& others) const {
  const Int* values = others.GetValues<Int>(1);
  const uint64_t end = words_.size() * 64;
  std::vector<Hit> hits;
  std::array<uint32_t, 4096> passed;
  for (int64_t first = 0; first < others.length; first += std::ssize(passed)) {
    size_t count = 0;
    for (int64_t i = first, last = std::min(first + std::ssize(passed), others.length); i < last; ++i) {
      const uint64_t offset = static_cast<uint64_t>(values[i]) - least_;
      passed[count] = static_cast<uint32_t>(i);
      count += offset < end ? words_[offset / 64].bits >> (offset % 64) & 1 : 0;
    }
    for (const uint32_t i : std::span(passed).first(count)) {
      hits.push_back({i, slots_[rank_of(static_cast<uint64_t>(values[i]) - least_)]});
    }
  }
  if (others.GetNullCount() > 0) std::erase_if(hits, [&](const Hit& hit) { return others.IsNull(hit.position); });
  return hits;
}

void KeyIndex::index_by_hash() {
  hashes_.resize(first_.size());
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

std::vector<KeyIndex::Hit> KeyIndex::probe_by_hash(const Columns& others) const {
  std::vector<Hit> hits;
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
      if (row != absent) hits.push_back({static_cast<uint32_t>(first + passed[n]), row});
    }
  }
  return hits;
}

}  // namespace tidegate
