#pragma once

#include <vector>

#include "lake/working_rows.h"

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

  // Deletes stored rows, but for those that are `kept`. Only for a writer that takes nothing else.
  Result<void> remove_where(const RowFilter& filter, const Staged::ByFile& kept = {});

  Result<Staged> finish();

 private:
  Result<void> flush();
  Result<void> mirror_keyed(const Changes& changes, const std::vector<Batch>& whole);
  Result<void> mirror_keyless(const Changes& changes);
  Result<void> record(Changes changes);
  Result<void> record_deletes(uint32_t file, int64_t first_row, int64_t end_row, const Batch& rows);
  Result<void> record_picked(uint32_t file, uint32_t first_row, const Batch& stored,
                             const std::vector<uint32_t>& picked);
  Result<void> write_some(const std::vector<Batch>& batches, std::span<const uint32_t> chosen, size_t lane);

  Load& load_;
  WorkingRows rows_;
  bool with_history_;
  std::vector<Changes> chunk_;
  int64_t chunk_bytes_ = 0;
  bool is_whole_ = true;  // No value of the chunk is unsent.
};

}  // namespace tidegate
