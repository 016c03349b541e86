#pragma once

#include <functional>
#include <vector>

#include "base/types.h"
#include "lake/stored_file.h"
#include "lake/values.h"

// Finds the stored rows that have the keys of some incoming rows.
namespace tidegate {

// What the index and the matches take for each incoming row, beside its values.
inline constexpr int64_t bytes_to_look_up_a_row = 80;

// A hash table over some columns of a batch.
class KeyIndex {
 public:
  using Columns = std::vector<std::shared_ptr<arrow::ArrayData>>;
  static constexpr uint32_t absent = UINT32_MAX;

  explicit KeyIndex(Columns key);
  KeyIndex(const arrow::RecordBatch& rows, const std::vector<int>& columns);

  const Columns& key() const { return key_; }

  // The first row that has the same key as `row`: itself, unless the key repeats.
  uint32_t first_like(uint32_t row) const { return first_[row]; }

  // Calls `found(row in others, first row here with its key)` for each row of `others` whose key is here.
  void probe(const Columns& others, const std::function<void(uint32_t, uint32_t)>& found) const;

 private:
  size_t first_slot(uint64_t hash) const { return hash & (slots_.size() - 1); }
  size_t slot_for(const Columns& others, int64_t row, uint64_t hash, bool is_exact) const;

  Columns key_;
  std::vector<uint64_t> hashes_;
  std::vector<uint32_t> first_;
  std::vector<uint32_t> slots_;
  std::vector<uint64_t> filter_;  // A sparse bit set of the hashes: most probes miss, and end here.
  int filter_shift_ = 0;
};

struct Match {
  uint32_t row = 0;   // The first incoming row with this key.
  uint32_t file = 0;  // An index into the stored files.
  uint32_t position = 0;
  bool same = true;  // In every compared column.

  // From the history columns, if they were asked for.
  int64_t seq = 0;
  bool is_delete = false;
};

struct Lookup {
  const iceberg::TableFolder& folder;
  const std::vector<StoredFile>& files;
  const arrow::Schema& stored;  // With field ids. The incoming rows' columns are its first ones.
  const arrow::RecordBatch& rows;
  const KeyIndex& index;
  std::vector<int> key;       // The columns of `index`.
  std::vector<int> compared;  // The columns that decide Match::same.
  bool with_history = false;
  int threads = 1;
};

// Every live stored row with one of the keys. Reads key columns only where bounds allow a match, and another
// column only while some match of that row group could still be the same.
Result<std::vector<Match>> find_matches(const Lookup& lookup);

}  // namespace tidegate
