#pragma once

#include "lake/stored_file.h"
#include "lake/table.h"

namespace tidegate {

struct CompactionRules {
  size_t least_small_files = 6;  // In one partition, before they are merged.
  int64_t least_deletes = 5000;  // In one file, which must also be `deleted_share` of it, before it is rewritten.
  double deleted_share = 0.05;
  int64_t most_bytes = int64_t{2} << 30;  // To read, so that no run is held up for long.
  bool by_tiers = true;                   // Leaves out a small file that outweighs all smaller ones together.

  // Merges whatever can be merged, and leaves no delete file.
  static CompactionRules thorough() { return {2, 1, 0, INT64_MAX, false}; }
};

struct Compacted {
  int64_t files_read = 0;  // Delete files among them.
  int64_t files_written = 0;
  int64_t bytes_written = 0;
};

// Rewrites small files, files with many deletes and files of an earlier partitioning, and commits that. The table
// must have a state. Fails as Transaction::commit does. Call Table::publish next. `before_rewriting` may be null.
Result<Compacted> compact(Table& table, const CompactionRules& rules, int threads,
                          const std::function<Result<void>()>& before_rewriting);

}  // namespace tidegate
