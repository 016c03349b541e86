#pragma once

#include <string>

#include "lake/table.h"
#include "sql/engine.h"

namespace tidegate {

// A DuckDB SELECT for the rows of `table`'s current snapshot: its data files, read by field id, less the deleted
// positions. Of a table with history it gives the current version of each row, or with `history` every version.
Result<std::string> select_rows(SqlEngine& engine, const Table& table, bool history);

// SELECTs for how two snapshots differ, each empty if it would have no rows.
struct RowChanges {
  std::string added;    // The rows of files that only the second has,
  std::string removed;  // and that only the first has. A row that was merely written again is in both.
  std::string deleted;  // Those of other files that are deleted in just one.
};

// Both must have the present columns. An id of 0 stands for no rows.
Result<RowChanges> select_changes(SqlEngine& engine, const Table& table, int64_t from, int64_t to);

}  // namespace tidegate
