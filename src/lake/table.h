#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/text.h"
#include "iceberg/catalog.h"
#include "iceberg/snapshot.h"

namespace tidegate {

enum class WriteMode {
  merge,   // A mirror: one row a key.
  append,  // Every version of every row, with the three history columns below.
};

std::string_view name_of(WriteMode mode);

inline constexpr const char* op_column = "_tg_op";    // "insert", "update" or "delete".
inline constexpr const char* seq_column = "_tg_seq";  // Greater for a later version of one key.
inline constexpr const char* loaded_at_column = "_tg_loaded_at";

// How a table holds its rows.
struct Layout {
  Schema columns;  // Without the history columns.
  Names key;       // May be empty.
  WriteMode mode = WriteMode::merge;
  bool plain = false;  // `format: parquet`: data/ holds just the current files, for readers that glob it.

  Schema stored_columns() const;  // With them.
  bool keeps_versions() const { return mode == WriteMode::append && !key.empty(); }
  bool operator==(const Layout& other) const;
};

inline constexpr const char* state_key = "tidegate.state";  // Of a table property, and in our snapshots' summaries.

// What we store beside a table's rows, in the same commit.
struct TableState {
  Names key;
  WriteMode mode = WriteMode::merge;
  bool plain = false;
  int64_t rows = 0;                        // As any reader counts them.
  std::map<std::string, int> field_ids;    // Under which the rows have their values. A rollback leaves the schema be.
  std::optional<std::string> fingerprint;  // Of all rows, if they were written by a load that keeps one.
  Json bookmark;                           // Where the source stood. The lake does not look inside.
  int64_t seq_lead = 0;  // How far `_tg_seq` is ahead of Iceberg's sequence numbers: a logged change takes one each.

  bool operator==(const TableState&) const = default;
};

// A table of the lake, at the version that was newest when it was opened or that it last committed.
class Table {
 public:
  // These succeed also if there is no such table yet, and write nothing. The second needs no catalog server.
  static Result<Table> open(std::shared_ptr<const iceberg::Catalog> catalog);
  static Result<Table> open(std::shared_ptr<Store> store, const std::string& path);

  Result<Table> reopen() const { return open(catalog_); }

  // Whether anything has been committed to it.
  bool exists() const;

  const iceberg::TableVersion& version() const { return version_; }
  const iceberg::TableMetadata& metadata() const { return version_.metadata; }
  const iceberg::Catalog& catalog() const { return *catalog_; }
  const iceberg::TableFolder& folder() const { return version_.folder; }  // Only once it exists or is reserved.

  // The state that belongs to the current rows. There is none if the table does not exist, or if another engine
  // made it or changed its rows. A compaction keeps it, and a rollback brings back the one of that time.
  const std::optional<TableState>& state() const { return state_; }

  // For a table with no state: takes up the last that it had, if it still has that many rows. That is what a
  // rewrite by another engine leaves, but no proof of one, so every row must then be compared with the source.
  Result<void> presume_state();
  bool state_is_presumed() const { return presumed_; }

  // The columns that the rows have no values for, because their ids are newer. Only for a table that has a state.
  Names unfilled_columns() const;

  // Only for a table that exists.
  Layout layout() const;

  Result<iceberg::Manifests> manifests() const;

  // `result`, but with damage turned into a conflict if there is a newer version: that one's upkeep may have removed
  // the files that ours names.
  Result<void> unless_overtaken(Result<void> result) const;

  // The table as it was at `time`, for reading.
  Result<Table> as_of(Micros time) const;

  // Fails unless files can be written to its folder, if it has one. Call `publish` first.
  Result<void> check_writable() const { return catalog_->check_writable(version_); }

  // Gives a table that is to be like `first` a folder that can be written to, unless it has one.
  Result<void> reserve(const iceberg::TableMetadata& first);

  // Commits `next`, with `snapshot` if there is one, and with `state` tied to whichever snapshot is then current.
  // Fails as Catalog::commit does.
  Result<void> commit(iceberg::TableMetadata next, std::optional<iceberg::Snapshot> snapshot, const TableState& state);

  // Does what is left to do after the last commit, whoever made it: moves a plain table's files into data/, and
  // brings version-hint.text up to date. Other readers see a commit only after this.
  Result<void> publish();

 private:
  Table(std::shared_ptr<const iceberg::Catalog> catalog, iceberg::TableVersion version)
      : catalog_(std::move(catalog)), version_(std::move(version)) {}

  std::shared_ptr<const iceberg::Catalog> catalog_;
  iceberg::TableVersion version_;
  std::optional<TableState> state_;
  bool presumed_ = false;
};

}  // namespace tidegate
