#pragma once

#include "lake/checkpoints.h"
#include "lake/expiry.h"

namespace tidegate {

// When a table was last searched for orphans, in microseconds.
inline constexpr const char* swept_at_key = "tidegate.swept_at";

struct UpkeepOptions {
  Retention retention;
  bool rewrites = false;        // The table is to have no delete files.
  bool compacts = false;        // It is worth a look at its files, because rows have just been merged into them.
  bool thorough = false;        // Does everything now, without waiting for thresholds.
  int64_t rows_superseded = 0;  // By the run that it follows.
  int threads = 1;
  std::function<Result<void>()> before_rewriting;  // May be null, and may wait.
};

struct UpkeepDone {
  int64_t files_compacted = 0;
  int64_t files_written = 0;
  int64_t snapshots_expired = 0;
  int64_t files_removed = 0;  // Those of expired snapshots, and old metadata files.
  int64_t orphans_removed = 0;
  int64_t bytes_freed = 0;
  bool swept = false;

  Json to_json() const;
};

// Compacts a table, expires its snapshots and removes its orphans, each if it is due, and publishes the result.
// The table must have a state. A failure leaves it whole, and `done` with what was done before.
Result<void> keep_up(Table& table, const Checkpoints& checkpoints, const UpkeepOptions& options, UpkeepDone& done);

}  // namespace tidegate
