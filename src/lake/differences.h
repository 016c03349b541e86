#pragma once

#include "lake/row_match.h"

namespace tidegate {

struct Findings {
  struct Sample {
    std::string key;  // `id=7`. A row with no key is named by its first values.
    Names columns;    // That differ.
  };

  struct Group {
    int64_t rows = 0;
    std::vector<Sample> samples;  // The first few.
  };

  Group missing, extra, different;
  int64_t pending = 0;
  std::map<std::string, int64_t> columns;  // In how many of the first 1,000 different rows each one differs.

  int64_t total() const { return missing.rows + extra.rows + different.rows; }
};

// Sorts what a finished RowMatch has left into missing, extra and different rows, and can mend just those.
class Differences {
 public:
  enum class Case {
    missing,
    extra,
    moved,  // Its cursor differs.
    stood,  // Only other columns do.
  };

  // Whether a row has merely changed since the table was loaded. It is the source's, unless it is extra.
  using IsPending = std::function<bool(Case, const arrow::RecordBatch&, int64_t row)>;

  // `match` must outlive it. `key` may be empty, and so may `cursor`.
  Differences(const RowMatch& match, const Names& key, const std::string& cursor, int threads);

  // Rows with the keys of these are pending, whatever else is true. With no key, rows equal to these are.
  Result<void> excuse(const Batch& changed);
  Result<void> excuse_if_extra(const Batch& returned);

  Result<Findings> sort_out(const IsPending& is_pending);

  // Only after `sort_out`, for a load of changes to the same version of the table. Unless `removes_only`, the match
  // must have been of all columns, and the load one that `adds_only` if the table keeps no versions of its keys.
  Result<std::vector<Staged>> mend(Load& load, bool cancels, bool removes_only) const;

 private:
  struct Pair {
    Batch row;  // The source's.
    size_t sample = SIZE_MAX;
  };

  Result<void> sort_strays(const Batch& rows, const IsPending& is_pending);
  Result<void> sort_left_over(const IsPending& is_pending);
  Result<void> name_columns();
  void count(Findings::Group& group, const arrow::RecordBatch& rows, int64_t row) const;
  std::vector<bool> excused(const arrow::RecordBatch& rows) const;

  const RowMatch& match_;
  int threads_;
  std::vector<int> key_;
  std::vector<int> identity_;  // The key, or else every column.
  std::vector<int> cursor_;    // None or one.
  std::vector<uint64_t> excused_;
  std::vector<uint64_t> excused_if_extra_;

  Findings findings_;
  Staged::ByFile unpaired_;
  Staged::ByFile extra_;
  Staged::ByFile different_;
  std::map<std::pair<uint32_t, uint32_t>, Pair> pairs_;  // By file and position, the first different rows.
  Spill spill_{nullptr};
  std::vector<Spill::Piece> right_rows_;  // The source's, for those that are missing or different.
};

}  // namespace tidegate
