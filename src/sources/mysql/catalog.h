#pragma once

#include <vector>

#include "sources/mysql/column_type.h"
#include "sources/mysql/connection.h"
#include "sources/selection.h"

namespace tidegate::mysql {

struct MysqlTable {
  Relation relation;
  TableName name;    // With its schema, as the server spells them.
  std::string kind;  // "BASE TABLE", "VIEW" and so on.
  std::string engine;
  std::vector<ColumnType> types;  // For each of the relation's columns, as is `generated`.
  std::vector<bool> generated;
  Names primary_key;
  size_t hidden_columns = 0;             // Those that indexes bring, and that only the log shows.
  std::optional<size_t> leading_column;  // Of the primary key.
  int64_t rows = 0;                      // These two are estimates.
  int64_t bytes = 0;

  bool has_snapshots() const { return engine == "InnoDB"; }
  bool is_defined_as(const MysqlTable& other) const;
};

// The server's character sets, each fetched once. Threads may share it.
class Charsets {
 public:
  Result<ColumnType> type_of(Connection& connection, std::string_view declared);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Charset>> known_;
};

Result<std::vector<TableName>> list_tables(Connection& connection, const Address& address);

// `connection` must be outside a transaction, where it could see an older catalog.
Result<MysqlTable> describe(Connection& connection, const Address& address, Charsets& charsets, const TableSpec& spec);

// The columns that `request` asks for, with their types and the expressions that read them.
Result<Selection> select_columns(const PlanRequest& request, const MysqlTable& table);

}  // namespace tidegate::mysql
