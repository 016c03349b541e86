#pragma once

#include "sources/inspector.h"

// What a bounded look at a table's rows shows.
namespace tidegate {

// By its usual spellings. Empty if the table has none. In SQLite it may count seconds.
std::string updated_column(const TableFacts& table);

// Counts up to `most`.
Result<int64_t> count_rows(Inspector& source, const TableFacts& table, int64_t most);

// Of the first rows, and of the last by the table's key.
struct CursorSample {
  int64_t rows = 0;
  bool is_whole = false;
  int64_t nulls = 0;
  int64_t future = 0;
  std::string created;  // The column that the next two compare it with. May be empty.
  int64_t before_created = 0;
  int64_t after_created = 0;
  bool varies = false;

  // SQL for the present as the cursor is written, and for each kind of row.
  std::string now = "CURRENT_TIMESTAMP";
  std::string is_null;
  std::string is_future;
  std::string is_before_created;
};

// `timezone` is the one that the cursor is written in, or else empty.
Result<CursorSample> sample_cursor(Inspector& source, const TableFacts& table, const std::string& cursor,
                                   const std::string& timezone);

// Whether the server has counted updates that the sample should show traces of, and does not.
bool looks_unmaintained(const CursorSample& sample, const ColumnFacts& cursor, const TableSign& sign);

}  // namespace tidegate
