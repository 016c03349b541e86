#include "lake/hash_counts.h"

#include <arrow/record_batch.h>

#include <algorithm>
#include <atomic>

#include "base/decimal.h"
#include "lake/values.h"

namespace tidegate {
namespace {

constexpr size_t fetched_ahead = 16;
constexpr auto relaxed = std::memory_order_relaxed;

}  // namespace

std::vector<uint64_t> row_hashes(const arrow::RecordBatch& rows, std::span<const int> columns) {
  std::vector<uint64_t> hashes(rows.num_rows());
  for (const int column : columns) hash_into(*rows.column_data()[column], hashes);
  // The high bits choose a slot and the low ones a share, so both must depend on all.
  for (uint64_t& hash : hashes) {
    hash = (hash ^ (hash >> 32)) * 0x9E3779B97F4A7C15;
    hash = std::max<uint64_t>(hash ^ (hash >> 29), 1);
  }
  return hashes;
}

HashCounts::HashCounts(int64_t rows, uint32_t share, uint32_t shares)
    : slots_(rows + rows / 3 + 1024), share_(share), shares_(shares) {}

// `visit` gets a hash's index, and the first slot that it may be in.
template <typename Visit>
void HashCounts::for_each_own(std::span<const uint64_t> hashes, const Visit& visit) {
  const auto first_slot = [&](uint64_t hash) {
    return static_cast<size_t>((static_cast<Int128>(hash) * slots_.size()) >> 64);
  };
  for (uint32_t i = 0; i < hashes.size(); ++i) {
    if (i + fetched_ahead < hashes.size()) __builtin_prefetch(&slots_[first_slot(hashes[i + fetched_ahead])], 1);
    if (shares_ == 1 || static_cast<uint32_t>(hashes[i]) % shares_ == share_) visit(i, first_slot(hashes[i]));
  }
}

void HashCounts::add(std::span<const uint64_t> hashes, int64_t count) {
  for_each_own(hashes, [&](uint32_t i, size_t at) {
    for (uint64_t found = 0;
         !std::atomic_ref(slots_[at].hash).compare_exchange_strong(found, hashes[i], relaxed) && found != hashes[i];
         found = 0)
      at = at + 1 < slots_.size() ? at + 1 : 0;
    std::atomic_ref(slots_[at].count).fetch_add(count, relaxed);
  });
}

std::vector<uint32_t> HashCounts::take(std::span<const uint64_t> hashes, bool gives_found) {
  std::vector<uint32_t> given;
  for_each_own(hashes, [&](uint32_t i, size_t at) {
    while (slots_[at].hash != 0 && slots_[at].hash != hashes[i]) at = at + 1 < slots_.size() ? at + 1 : 0;
    const bool found = slots_[at].hash != 0 && std::atomic_ref(slots_[at].count).fetch_sub(1, relaxed) > 0;
    if (found == gives_found) given.push_back(i);
  });
  return given;
}

bool HashCounts::is_empty() const {
  return std::ranges::none_of(slots_, [](const Slot& slot) { return slot.count > 0; });
}

}  // namespace tidegate
