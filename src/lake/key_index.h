#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace arrow {
struct ArrayData;
class RecordBatch;
}  // namespace arrow

namespace tidegate {

// Finds the rows of a batch by the values of some of its columns.
class KeyIndex {
 public:
  using Columns = std::vector<std::shared_ptr<arrow::ArrayData>>;
  static constexpr uint32_t absent = UINT32_MAX;

  struct Hit {
    uint32_t position;  // Among the rows that were looked for.
    uint32_t row;       // The first one here that has its key.
  };

  explicit KeyIndex(Columns key);
  KeyIndex(const arrow::RecordBatch& rows, const std::vector<int>& columns);

  const Columns& key() const { return key_; }

  // The first row that has the same key as `row`: itself, unless the key repeats.
  uint32_t first_like(uint32_t row) const { return first_[row]; }

  // The rows of `others` whose keys are here, in their order.
  std::vector<Hit> probe(const Columns& others) const;

 private:
  // Sixty-four neighbouring integers: which of them are keys, and how many keys there are below them.
  struct Word {
    uint64_t bits = 0;
    uint32_t below = 0;
  };

  template <typename Int>
  bool index_by_rank();
  template <typename Int>
  std::vector<Hit> probe_by_rank(const arrow::ArrayData& others) const;
  uint32_t rank_of(uint64_t offset) const;

  void index_by_hash();
  std::vector<Hit> probe_by_hash(const Columns& others) const;
  size_t first_slot(uint64_t hash) const { return hash & (slots_.size() - 1); }
  size_t slot_for(const Columns& others, int64_t row, uint64_t hash, bool is_exact) const;

  Columns key_;
  std::vector<uint32_t> first_;
  std::vector<uint32_t> slots_;  // The first row with each key, by its rank or its hash.

  // Ids lie close together and are stored in order, so a bit for each is both smaller and faster than hashes.
  std::vector<Word> words_;
  uint64_t least_ = 0;

  std::vector<uint64_t> hashes_;
  std::vector<uint64_t> filter_;  // A sparse bit set of the hashes: most probes miss, and end here.
  int filter_shift_ = 0;
};

}  // namespace tidegate
