#pragma once

#include <array>
#include <vector>

#include "lake/load.h"
#include "lake/unsent_values.h"

namespace tidegate {

// A table's rows as a load's only writer has changed them so far: the stored files and then its own, numbered
// together, less the rows that it has removed.
class WorkingRows {
 public:
  explicit WorkingRows(Load& load) : load_(load) {}

  // Rows that were written since `close_files` are not found. Match::same is decided by the columns `compared`.
  Result<std::vector<Match>> find(const arrow::RecordBatch& rows, const KeyIndex& index, const std::vector<int>& key,
                                  bool among_own, const std::vector<int>& compared = {});
  Result<uint32_t> count_files();

  // Makes a file its own that was written for the same commit.
  Result<void> adopt(Staged::Adopted file);

  // These three only after `find`, `count_files` or `adopt`.
  bool is_stored(uint32_t file) const { return file < stored_->size(); }
  RowPlace place_of(const Match* match) const;
  void remove(uint32_t file, uint32_t position) { gone_[file].add(position); }

  // The rows with their history columns, each under the next number. It counts them.
  Result<Batch> as_versions(const Changes& changes);

  // Two threads may write at once, one to each lane.
  Result<void> write(const Batch& rows, size_t lane = 0);
  Result<void> close_files();

  Staged& staged() { return staged_; }
  Result<Staged> finish();

 private:
  Load& load_;
  std::array<std::optional<DataWriter>, 2> writers_;  // By lane.
  const std::vector<StoredFile>* stored_ = nullptr;   // Null until the first look-up.
  std::vector<StoredFile> own_;
  Staged::ByFile gone_;
  Staged staged_;
};

}  // namespace tidegate
