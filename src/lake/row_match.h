#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "lake/hash_counts.h"
#include "lake/load.h"
#include "lake/spill.h"

namespace tidegate {

// Matches a table's current rows against rows that come once and in any order, as two multisets, by 64-bit hashes.
// Its memory is bounded: a table with too many rows is matched in several shares, and then the incoming rows wait in a
// temporary file.
class RowMatch {
 public:
  struct Options {
    Names columns;  // Of the table. The incoming rows have them by name.
    int threads = 1;
    int64_t most_held_rows = 12'000'000;
  };

  // Reads the table, which must outlive it.
  static Result<std::unique_ptr<RowMatch>> begin(const Table& table, Options options);

  Result<void> take(const Batch& incoming);  // From any thread.
  Result<void> finish();

  // The rest only after `finish`.
  const Table& table() const { return table_; }
  const Schema& columns() const { return columns_; }  // With field ids.
  const std::vector<StoredFile>& files() const { return files_; }
  int64_t stored_rows() const { return stored_rows_; }
  bool is_equal() const { return strays_.empty() && left_over_.empty(); }

  // The stored rows that nothing has matched.
  const Staged::ByFile& left_over() const { return left_over_; }

  // Calls `visit` with the incoming rows that have matched nothing, in chunks of bounded size.
  Result<void> for_each_stray(const VisitBatch& visit) const;

  // Calls `visit` with some stored rows, in the order of `chosen`, and with the file and the position of each.
  using VisitStored = std::function<Result<void>(const Batch&, uint32_t file, std::span<const uint32_t> positions)>;
  Result<void> scan(const Staged::ByFile& chosen, const VisitStored& visit) const;

 private:
  // The hashes of the current rows of one row group.
  struct Group {
    uint32_t file = 0;
    Positions positions;
    Spill::Piece hashes;
    bool cancels = false;  // They are a keyless history's deletes.
  };

  struct Waiting {
    Spill::Piece rows, hashes;
    Positions unmatched;
  };

  RowMatch(const Table& table, Options options) : table_(table), options_(std::move(options)) {}

  Result<Staged::ByFile> outdated_versions() const;
  Result<void> read_file(uint32_t file, const Positions& outdated, int lane, int lanes);
  Result<void> keep_hashes(Group group, const std::vector<uint64_t>& hashes);
  Result<void> count_share(uint32_t share);
  Result<void> find_left_over();
  Result<void> keep_strays(const Batch& rows, const std::vector<uint32_t>& chosen);

  const Table& table_;
  Options options_;
  Schema columns_;
  std::vector<int> all_;  // The indices of those.
  std::vector<StoredFile> files_;
  uint32_t shares_ = 1;
  int64_t share_rows_ = 0;
  std::optional<HashCounts> counts_;

  std::mutex mutex_;  // For all that follows.
  Spill spill_{nullptr};
  int64_t stored_rows_ = 0;
  std::vector<Group> groups_;
  std::vector<Waiting> waiting_;
  std::vector<Spill::Piece> strays_;
  Staged::ByFile left_over_;
};

}  // namespace tidegate
