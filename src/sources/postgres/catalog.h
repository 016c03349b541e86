#pragma once

#include "sources/postgres/connection.h"
#include "sources/selection.h"

// What the server's catalogs say about tables.
namespace tidegate::postgres {

// A column's type, with domains and arrays taken off.
struct BaseType {
  uint32_t oid = 0;
  int modifier = -1;
  bool is_enum = false;
  int dimensions = 0;         // As declared, which Postgres does not enforce.
  char delimiter = ',';       // In the text of an array of it.
  uint32_t declared_oid = 0;  // With nothing taken off.
};

struct PostgresTable {
  Relation relation;
  std::vector<BaseType> types;  // One for each column of the relation.
  std::string oid;
  char kind = 'r';          // As pg_class has it.
  bool is_plain = false;    // A table, partitioned or not, whose system columns this user may read.
  bool hides_rows = false;  // Row-level security applies to this user.
  bool is_copy = false;     // Of rows that were committed elsewhere or earlier, as in a materialized view.
};

// A snapshot that other sessions can share, and the table's storage as of that snapshot.
struct ExportedSnapshot {
  std::string name;
  int64_t oldest_transaction = 0;  // Every transaction before this one had ended.
  std::string lineage;  // Equal for two snapshots only if transaction numbers and the table's parts are the same.
  std::string files;    // Differs once a part has been rewritten or truncated, which moves its rows.
  bool on_replica = false;
  bool is_local_storage = false;  // No part of it is a view or a foreign table.
  int64_t bytes = 0;
  int64_t pages = 0;  // Of its largest partition.
};

// A table's name in SQL. The schema may be empty.
std::string qualified(std::string_view schema, std::string_view table);

Result<std::vector<TableName>> list_tables(Connection& connection, const Names& schemas);

// Locks the table against TRUNCATE and ALTER until the transaction ends, and then describes it.
Result<PostgresTable> lock_and_describe(Connection& connection, const TableSpec& spec);

// The snapshot lasts until the transaction ends.
Result<ExportedSnapshot> export_snapshot(Connection& connection, const PostgresTable& table);

// Whether a row's xmin tells if an earlier snapshot of the same lineage showed that very row.
bool tracks_writers(const PostgresTable& table, const ExportedSnapshot& snapshot);

// A condition for the rows written by transaction `oldest` or a later one. Empty if that can no longer be told.
std::string written_since(int64_t oldest, const ExportedSnapshot& snapshot);

}  // namespace tidegate::postgres
