#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "lake/data_writer.h"
#include "lake/stored_file.h"
#include "lake/transaction.h"
#include "lake/values.h"

namespace tidegate {

// What the rows of a load are to the table.
enum class Scope {
  changes,  // Some rows: they are upserted, and the others stay.
  whole,    // All rows, in place of the old ones. A keyed `append` table keeps its history and gains the differences.
};

struct RowCounts {
  int64_t inserted = 0;
  int64_t updated = 0;
  int64_t deleted = 0;

  void add(const RowCounts& other);
};

// What one task wrote. It counts only once it is committed, so a task can be run again.
struct Staged {
  using ByFile = std::map<uint32_t, Positions>;  // By index among the stored files of the load.

  struct Adopted {
    iceberg::DataFile file;
    Positions gone;
  };

  std::vector<iceberg::DataFile> files;
  std::vector<Adopted> adopted;  // Files that an earlier run wrote, or that later changes have touched.
  ByFile superseded;             // Stored rows to delete.
  ByFile matched;                // Stored rows that the task has accounted for.
  RowCounts counts;
  Fingerprint fingerprint;
  int64_t numbered = 0;  // Versions that took a `_tg_seq` of their own.
};

struct Committed {
  RowCounts counts;
  int64_t bytes = 0;
  bool new_snapshot = false;
};

// How a layout's columns follow from those that the table has. Any of them may also be wider than it was.
struct Evolution {
  Names added;    // The stored rows have no values for these.
  Names dropped;  // The incoming rows have none for these. A row that is otherwise unchanged keeps its own.
  std::map<std::string, std::string> new_names;  // For stored columns whose name an added one takes.
};

// Picks stored rows by the value of one column. It never picks one that has NULL there.
struct RowFilter {
  std::string column;
  Names among;                   // For a column of text. Sorted.
  std::optional<int64_t> below;  // For a column of longs, dates or times.
  int64_t from = INT64_MIN;      // With `below`.
};

// One change to a table, from its first file to its commit. Tasks write to it through a TaskWriter each,
// a change log through one ChangeWriter, or rows whose keys may repeat through one MergeWriter.
class Load {
 public:
  struct Options {
    Layout layout;
    std::optional<Evolution> evolution;  // Needed to go on from stored rows that have other columns.
    std::vector<iceberg::PartitionRule> partition_by;
    bool rewrites = false;  // Deletes rows by writing their files anew, and so leaves no delete file.
    Scope scope = Scope::changes;
    bool fingerprints = false;  // Leaves a table as it is if it already holds just the rows of a whole load.
    bool rebuilds = false;      // Unless this is set. Then the old rows may be unreadable, too.
    // For a keyless history with deletes, each of which cancels one equal row. A whole load cancels them all.
    bool cancels = false;
    bool adds_only = false;             // Keyless rows are all new, and are compared with none.
    bool repeats = false;               // A key may come more than once, so the load's one task needs a MergeWriter.
    std::optional<RowFilter> replaced;  // These stored rows are deleted. The load must not update them too.
    // These stored rows are deleted unless the load has them too. If it has no row at all, that takes `allows_empty`:
    // without it nothing is committed, and there is a warning.
    std::optional<RowFilter> window;
    bool allows_empty = false;
    size_t tasks = 1;  // How many TaskWriters there will be. A keyless table takes changes from just one.
    int threads = 1;
    iceberg::Properties properties;
    int64_t chunk_bytes = int64_t{32} << 20;  // Of incoming rows that a task holds and looks up at a time.
    Micros safe_for = 2 * one_day;            // After which its first files could be taken for orphans.
  };

  // `table` must outlive the load.
  static Result<std::unique_ptr<Load>> begin(Table& table, Options options);

  // For tasks that write in other processes. There, `join` makes a load like the one described, from the same version
  // of the table. It is never committed: it hands each task's work over to the first, whose files those then are.
  // `resumes` leaves a task's adopted files to their checkpoint.
  Json describe() const;
  static Result<std::unique_ptr<Load>> join(Table& table, const Json& description);
  Json hand_over(const Staged& staged);
  Staged take_over(const Json& handed, bool resumes);

  // Whether its rows take the place of all that are stored, with no look at those.
  bool replaces() const { return replaces_; }
  bool keys_repeat() const { return options_.repeats; }

  // The table's metadata as it will be, but for the snapshot.
  const iceberg::TableMetadata& metadata() const { return metadata_; }
  iceberg::NewFiles& new_files() { return transaction_.new_files(); }

  // Commits the tasks' work with `bookmark`. If no row changed there is no new snapshot, and nothing at all is
  // written unless `bookmark_moved` or the layout changed. Fails as Transaction::commit does.
  Result<Committed> commit(std::vector<Staged> staged, const Json& bookmark, bool bookmark_moved);

  // Call it last, whatever happened.
  Result<void> clean_up() { return transaction_.clean_up(); }

  // What the user should know about this load.
  const Names& warnings() const { return warnings_; }

 private:
  friend class ChangeWriter;
  friend class MergeWriter;
  friend class TaskWriter;
  friend class WorkingRows;

  Load(Table& table, Options options, iceberg::TableMetadata metadata);
  Result<void> look_at_base();
  Result<Batch> admit(const Batch& incoming) const;  // With the layout's columns, and a key in every row.
  std::vector<int> compared_columns() const;         // Those that decide whether a keyed row has changed.
  Result<void> set_aside_damaged_files();
  Result<const std::vector<StoredFile>*> stored();
  DataWriter new_writer() { return {new_files(), stored_, metadata_.spec()}; }
  Result<iceberg::FileChanges> file_changes(std::span<Staged> staged, int64_t& rows);
  Result<std::vector<iceberg::DataFile>> thin_out(const iceberg::TableFolder& folder, const iceberg::DataFile& data,
                                                  const Positions& gone);
  Result<void> check_still_there(const iceberg::FileChanges& changes) const;
  Result<bool> sweep_window(std::vector<Staged>& staged);
  bool is_unchanged(const Fingerprint& fingerprint) const;

  Table& table_;
  Options options_;
  iceberg::TableMetadata metadata_;
  Transaction transaction_;
  iceberg::TableFolder folder_;
  iceberg::TableFolder unpublished_;  // Where files are until their commit is published.
  Schema stored_;                     // With field ids and history columns.
  std::vector<int> key_;
  std::vector<int> lasting_;  // The columns that both stored and incoming rows have.
  std::vector<int> added_;
  int64_t first_seq_;  // For `_tg_seq`.
  Micros started_at_;
  bool replaces_ = false;  // Else incoming rows are looked up among the stored files.

  std::mutex mutex_;
  std::optional<std::vector<StoredFile>> files_;  // Read when first needed, so that an idle run never asks for them.
  std::vector<StoredFile> lost_;
  Names warnings_;
};

Json files_to_wire(const std::vector<iceberg::DataFile>& files);
std::vector<iceberg::DataFile> files_from_wire(const Json& json);

}  // namespace tidegate
