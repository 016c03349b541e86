#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace arrow {
class RecordBatch;
}

namespace tidegate {

// One for each row, of those columns. None is 0.
std::vector<uint64_t> row_hashes(const arrow::RecordBatch& rows, std::span<const int> columns);

// How often each row is there, by its hash, for one of `shares` equal shares of all hashes. Hashes of the other shares
// are passed over. Threads may share it, but none may take while another adds.
class HashCounts {
 public:
  // For at most about that many rows within its share.
  HashCounts(int64_t rows, uint32_t share, uint32_t shares);

  void add(std::span<const uint64_t> hashes, int64_t count);

  // Takes one of each. Gives the indices of those that there were, or of those that there were not.
  std::vector<uint32_t> take(std::span<const uint64_t> hashes, bool gives_found);

  bool is_empty() const;

 private:
  struct Slot {
    uint64_t hash = 0;
    int64_t count = 0;
  };

  template <typename Visit>
  void for_each_own(std::span<const uint64_t> hashes, const Visit& visit);

  std::vector<Slot> slots_;
  uint32_t share_;
  uint32_t shares_;
};

}  // namespace tidegate
