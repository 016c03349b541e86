#pragma once

#include <map>
#include <span>

#include "sources/postgres/catalog.h"

namespace tidegate::postgres {

// The list of tables whose changes the server sends us.
struct Publication {
  struct Member {
    std::string sql_name;
    std::string mark;  // Differs once the table has been taken out and put back.
    bool filters_rows = false;
    std::optional<Names> columns;  // If only some are published.
  };

  std::string name;
  bool exists = false;
  bool sends_generated = false;  // Stored generated columns. If it does not exist, whether ours would.
  bool sends_every_change = true;
  bool sends_roots = true;                // A partition's changes come as its root's.
  std::map<std::string, Member> members;  // By oid.

  static Result<Publication> read(Connection& connection, const std::string& name);

  // Fails, with the SQL that mends it, if it would leave out some changes to the `loaded` columns of this table.
  Result<void> check(const PostgresTable& table, const Names& loaded) const;

  // What must be run for it to have this table. Empty if it does.
  std::string sql_to_add(const PostgresTable& table, int server_version) const;
};

// "have an administrator run: <sql>"
std::string for_administrator(std::string_view sql);

}  // namespace tidegate::postgres
