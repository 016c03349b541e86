#pragma once

#include "sources/cursor_position.h"
#include "sources/source.h"

// The rule by which a cursor loses no row to a late commit. docs/architecture.md explains it.
namespace tidegate {

struct SourceClock {
  Micros instant = 0;
  Micros wall = 0;   // What the source's clocks show.
  std::string zone;  // Their zone, which may be a name that we do not know.
};

struct OpenTransactions {
  Names running;
  Names prepared;  // Listed after `running`, so that one that is being prepared is in at least one list.
};

// The questions that the rule asks a source. Each answer must be of the moment, not of an older snapshot.
class CursorProbe {
 public:
  virtual ~CursorProbe() = default;
  virtual Result<SourceClock> clock() = 0;
  virtual Result<std::optional<int64_t>> greatest(std::optional<int64_t> at_most) = 0;
  virtual Result<OpenTransactions> open_transactions() = 0;

  // For an id that only one row can have: the columns that `row_at` covers. Else none, and the rest are not asked.
  virtual Names witnessed_columns() const { return {}; }
  virtual Result<std::optional<int64_t>> least() { return std::nullopt; }
  virtual Result<Names> row_at(int64_t /*id*/) { return Names(); }  // Text for each value. None if there is no row.
  virtual Result<std::string> files() { return ""; }                // Differs after a TRUNCATE, if that can be told.
};

struct CursorStep {
  std::optional<int64_t> from;  // Read the rows from this value on, and those with NULL. Without it, all rows.
  bool rereads = false;         // Even those that no transaction seems to have written since the last run.
  CursorPosition previous;
  CursorPosition next;  // With no shortcut.
  Names warnings;

  // Puts the next position, a summary and the warnings in `plan`.
  void describe(const TableSpec& spec, Plan& plan) const;
};

// The snapshot that the rows are read in must be taken after this returns. `patience` is how long to wait for
// open transactions to end. Ids that have clearly started again are ErrorKind::changed.
Result<CursorStep> step_cursor(const PlanRequest& request, CursorKind kind, CursorProbe& probe,
                               Micros patience = one_second / 4);

// The table's `lookback` or its default, in the cursor's own unit.
Result<int64_t> lookback_of(const TableSpec& spec, CursorKind kind);

// The error for a cursor column of a type that cannot be one.
std::unexpected<Error> unfit_cursor(const TableSpec& spec, std::string_view type);

}  // namespace tidegate
