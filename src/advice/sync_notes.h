#pragma once

#include <mutex>

#include "advice/choice.h"
#include "sync/bookmark.h"
#include "sync/run_pipeline.h"

namespace tidegate {

// What `sync` keeps in the lake from one run to the next.
struct SyncNotes {
  // A sum over the rows that the next run would read, from before the last run's snapshot. While it and the bookmark
  // stay the same, that run would find nothing.
  struct Calm {
    std::string bookmark;  // A digest, of the snapshot too.
    std::string from;      // The least cursor of those rows. Empty for all.
    std::string sum;
  };

  struct Table {
    Choice choice;
    std::string version;                // As the survey had it when the table was last loaded,
    std::optional<WriteCounts> counts;  // and these when it was last loaded whole.
    std::optional<Calm> calm;
  };

  std::string source;         // A digest of the URL that was last synced, without its secrets.
  std::vector<Table> tables;  // In the order in which they were first chosen, which decides their names.

  Table* find(const TableName& name);

  static Result<SyncNotes> read(Store& lake, const std::string& pipeline);
  std::string text() const;
  static std::string path(const std::string& pipeline);
};

// Spares a table that has not changed all but one query.
class SyncLookout final : public Lookout {
 public:
  // All three must outlive it.
  SyncLookout(Inspector& inspector, const std::vector<TableSign>& signs, SyncNotes& notes)
      : inspector_(inspector), signs_(signs), notes_(notes) {}

  Result<bool> is_calm(const PipelineTable& spec, const Table& table, const std::optional<Bookmark>& bookmark) override;
  Result<void> loaded(const PipelineTable& spec, const Table& table) override;

 private:
  struct Sum {
    std::optional<int64_t> from;
    SyncNotes::Calm calm;
  };

  Result<std::string> sum_from(const TableSpec& spec, const TableSign& sign, CursorKind kind, const std::string& from);
  Result<Sum> take_sum(const TableSpec& spec, const TableSign& sign, const std::optional<CursorPosition>& position);

  std::mutex mutex_;
  Inspector& inspector_;
  const std::vector<TableSign>& signs_;
  SyncNotes& notes_;
  std::map<std::string, Sum> sums_;  // By table, of the runs under way.
};

}  // namespace tidegate
