#pragma once

#include <vector>

#include "lake/working_rows.h"

namespace tidegate {

// Takes rows into a keyed load in order and in bounded memory, as that load's only writer. Unlike a change log's,
// they may say anything: a key may come any number of times, with its stored values or as the delete of no row.
// What changes nothing is not written. A mirror gets the last word on each key, and a history each that differs.
class MergeWriter {
 public:
  explicit MergeWriter(Load& load);

  // Each is Change::remove, or else an upsert. No value is unsent.
  Result<void> take(Changes changes);

  Result<Staged> finish();

 private:
  Result<void> flush();
  bool keys_rise(const std::vector<Changes>& parts);
  Result<bool> may_be_stored(const std::vector<Changes>& parts);
  Result<void> merge(Changes changes, bool among_own);
  Result<void> put(const Changes& changes);

  Load& load_;
  WorkingRows rows_;
  bool with_history_;
  std::vector<Changes> chunk_;
  int64_t chunk_bytes_ = 0;
  std::optional<int64_t> greatest_;  // Of the key's first column so far, if that holds integers.
};

}  // namespace tidegate
