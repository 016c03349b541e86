#pragma once

#include <array>
#include <vector>

#include "lake/load.h"
#include "lake/unsent_values.h"

namespace tidegate {

// Takes a change log's changes into a load, in order and in bounded memory, as that load's only writer. A mirror
// gets their net effect, and a table with history gets them all. Changes that do not fit the stored rows are
// ErrorKind::unlogged.
//
// A key may come any number of times: each chunk of changes looks among the files of the chunks before it too.
class ChangeWriter final : public ChangeSink {
 public:
  explicit ChangeWriter(Load& load);

  // The rows have the layout's columns in any order, less those that the source has dropped.
  Result<void> take(Changes changes) override;

  // Records a delete for each current row. Only for a table with history: a mirror is emptied by Scope::whole.
  Result<void> truncate() override;

  Result<Staged> finish();

 private:
  Result<void> flush();
  Result<void> mirror_keyed(const Changes& changes, const std::vector<Batch>& whole);
  Result<void> mirror_keyless(const Changes& changes);
  Result<void> record(Changes changes);
  Result<void> record_deletes(uint32_t file, int64_t first_row, const Batch& rows);

  // Files are numbered with the stored ones first, and then our own.
  Result<std::vector<Match>> find(const arrow::RecordBatch& rows, const KeyIndex& index, const std::vector<int>& key,
                                  bool among_own);
  Result<void> close_files();
  RowPlace place_of(const Match* match) const;
  Result<void> write(const Batch& rows, size_t lane = 0);
  Result<void> write_some(const std::vector<Batch>& batches, std::span<const uint32_t> chosen, size_t lane);

  Load& load_;
  bool with_history_;
  std::vector<Changes> chunk_;
  int64_t chunk_bytes_ = 0;
  bool is_whole_ = true;                              // No value of the chunk is unsent.
  std::array<std::optional<DataWriter>, 2> writers_;  // By lane.
  const std::vector<StoredFile>* stored_ = nullptr;   // Null until the first look-up.
  std::vector<StoredFile> own_;
  Staged::ByFile gone_;
  Staged staged_;
};

}  // namespace tidegate
