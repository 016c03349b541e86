#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/changes.h"
#include "sources/source.h"

// The seam for `replication_method: log_based`. One stream serves many tables, each from a position of its own.
//
// A position is a JSON object that lies between two transactions. Its "log_position" is the text that people see,
// and the rest is the source's own. Equal positions mean that there is nothing to commit.
//
// A failure that concerns one table leaves the others be. Three kinds of it are acted on:
//   unlogged  the table is copied again, with the message as the reason
//   changed   the same, but only with `on_schema_change: reload` or `--full`
//   lost      an error, unless the table has just come back into the pipeline. Its hint says how to prevent it
namespace tidegate {

struct LogTable {
  const TableSpec& spec;
  Json position;  // These three are as the table's last commit had them.
  Shape shape;
  Schema columns;               // As in PlanRequest.
  bool keeps_versions = false;  // Then its changes are worth having even if it must be copied afterwards.
};

struct TableRead {
  Json position;  // Where the table stands once its sink's changes are committed.
  ReadStats stats;
  Names warnings;
  std::string copy_cause;  // Only with `keeps_versions`, in place of `unlogged`: these changes are right, but not all.
};

struct LogRead {
  std::vector<Result<TableRead>> tables;  // What the sink of a table that failed has taken is thrown away.
  bool reached_end = false;
  int64_t bytes_passed = 0;  // About how much of the log it has gone through, whosever changes those were.
};

struct LogHealth {
  std::string name;                                       // For people: "slot tidegate_shop", or "binary log".
  std::string end;                                        // As a "log_position".
  std::optional<int64_t> held_bytes;                      // What the server keeps for our sake, if it does.
  std::vector<Result<std::optional<int64_t>>> lag_bytes;  // For each position. A failure is ErrorKind::lost.
};

// For one thread at a time. Between a `plan` and the next it may keep its stream open.
class ChangeLog {
 public:
  virtual ~ChangeLog() = default;

  // Fixes the end of the next read at the log's present end, and describes each table as it is there: columns, key,
  // shape, summary and warnings, with no tasks and no lease. It makes nothing in the source. A plan with other
  // columns than before promises that the stored rows are right with NULL for the new ones.
  virtual Result<std::vector<Result<Plan>>> plan(std::span<const LogTable> tables) = 0;

  // Gives the sink of each table that was planned its committed changes since its position, in that plan's columns.
  // A table whose sink is null is left out, and its result means nothing. It stops at the end, or between two
  // transactions once `enough` says so. After a failure nothing that any sink has taken may be committed.
  virtual Result<LogRead> read(std::span<ChangeSink* const> sinks, const std::function<bool()>& enough) = 0;

  // Lets the server discard what lies before all of `committed`, which must be the positions of all tables that
  // have one. It is due after copies too, also those that failed.
  virtual Result<void> release(std::span<const Json> committed) = 0;

  // Closes the stream, if it is open, as is due before a long wait.
  virtual void rest() = 0;

  // Removes what the server keeps or sends for any table but these, where that is ours to decide. Returns warnings.
  virtual Result<Names> keep_only(std::span<const TableName> /*tables*/) { return Names(); }

  virtual Result<LogHealth> health(std::span<const Json> positions) = 0;

  // The members that move a copy's position back to where another tool has stopped. Null if the log cannot be read
  // from there.
  virtual Result<Json> adopt(const std::string& /*log_position*/) { return Json(); }

  // Removes what the server keeps for us, and names it: "slot tidegate_shop".
  virtual Result<Names> drop() { return Names(); }
};

}  // namespace tidegate
