#pragma once

#include "sources/postgres/log/position.h"
#include "sources/postgres/log/publication.h"
#include "sources/postgres/log/table_decoder.h"

namespace tidegate::postgres {

// A table that the log can mirror exactly, with the columns and the key that it allows.
struct LoggedTable {
  PostgresTable table;
  Selection selection;   // Its types are not chosen yet.
  LogPosition position;  // With no place or slot.
  std::string files;     // Differs once it has been rewritten.
  std::set<uint32_t> partitions;
  Names warnings;
  bool is_published = false;
  std::string version;                          // See table_version.
  std::map<uint32_t, TextForm::Labels> labels;  // By enum.

  // Locks the table as lock_and_describe does. It fails for one that cannot be mirrored, or whose own updates and
  // deletes would fail if it were published. The table need not be in `publication` yet.
  static Result<LoggedTable> inspect(Connection& connection, const PlanRequest& request,
                                     const Publication& publication);

  // ErrorKind::unlogged if the log may lack some of its transactions since `before`.
  Result<void> check_no_gap(const LogPosition& before) const;

  // What has changed its rows in a way that no log shows, since it stood there with the columns of `shape`. Or "".
  Result<std::string> unlogged_change(Connection& connection, const LogPosition& before, const Shape& shape);

  // These two need the selection's types.
  Plan start_plan() const;
  DecodedTable for_decoding(const Plan& plan, const Shape& shape, bool checks_utf8);
};

// Differs once the table's name, columns, partitions or files do. It takes no lock.
Result<std::string> table_version(Connection& connection, const PostgresTable& table);

}  // namespace tidegate::postgres
