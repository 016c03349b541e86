#pragma once

#include "sources/postgres/catalog.h"

namespace tidegate::postgres {

// The list of tables whose changes the server sends us.
struct Publication {
  std::string name;
  std::string version;           // Empty if it does not exist.
  bool sends_generated = false;  // Stored generated columns. If it does not exist, whether ours would.
  bool sends_every_change = true;
  bool sends_roots = true;  // A partition's changes come as its root's.

  static Result<Publication> read(Connection& connection, const std::string& name);

  // What differs once the table has been taken out and put back. Nothing if it is not published. Fails, with the
  // cure, if some changes to its `loaded` columns would be left out.
  Result<std::optional<std::string>> entry_of(Connection& connection, const PostgresTable& table,
                                              const Names& loaded) const;

  std::string sql_to_add(const PostgresTable& table, int server_version) const;
};

// "have an administrator run: <sql>"
std::string for_administrator(std::string_view sql);

}  // namespace tidegate::postgres
