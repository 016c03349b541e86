#include "sources/postgres/log/publication.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidegate::postgres {
namespace {

constexpr int first_server_to_send_roots = 130000;
constexpr int first_server_with_schemas = 150000;
constexpr int first_server_to_send_generated = 180000;

// Rows are taken as JSON, since newer servers have more columns. A change to the publication's options renews xmin.
constexpr const char* publication_sql = R"(
  SELECT p.oid || '.' || p.xmin, pubinsert AND pubupdate AND pubdelete AND pubtruncate, to_jsonb(p)->>'pubviaroot',
         to_jsonb(p)->>'pubgencols'
  FROM pg_publication p WHERE pubname = $1)";

constexpr const char* members_sql = R"(
  SELECT c.oid, format('%I.%I', schemaname, tablename), coalesce(r.oid{}, 0), to_jsonb(t)->>'rowfilter',
         CASE WHEN to_jsonb(r)->>'prattrs' IS NOT NULL THEN to_jsonb(t)->'attnames' END
  FROM pg_publication_tables t JOIN pg_publication p USING (pubname)
  JOIN pg_namespace n ON n.nspname = schemaname JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = tablename
  LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
  WHERE pubname = $1)";

constexpr const char* by_schema_sql =
    ", (SELECT s.oid FROM pg_publication_namespace s WHERE s.pnpubid = p.oid AND s.pnnspid = n.oid)";

}  // namespace

std::string for_administrator(std::string_view sql) { return "have an administrator run: " + printable(sql); }

Result<Publication> Publication::read(Connection& connection, const std::string& name) {
  const int version = connection.server_version();
  const Rows found = TG_TRY(connection.query(publication_sql, {name}));
  Publication publication{.name = name,
                          .exists = !found.empty(),
                          .sends_generated = version >= first_server_to_send_generated,
                          .sends_roots = version >= first_server_to_send_roots};
  if (found.empty()) return publication;
  publication.sends_every_change = found[0][1] == "t";
  publication.sends_roots = found[0][2] == "true";
  publication.sends_generated = found[0][3] == "s";
  const std::string sql = fmt::format(members_sql, version >= first_server_with_schemas ? by_schema_sql : "");
  for (const Row& row : TG_TRY(connection.query(sql, {name}))) {
    Member& member = publication.members[*row[0]] = {*row[1], *found[0][0] + "." + *row[2], row[3].has_value()};
    if (row[4]) member.columns = TG_TRY(parse_json(*row[4])).get<Names>();
  }
  return publication;
}

Result<void> Publication::check(const PostgresTable& table, const Names& loaded) const {
  const std::string alter = "ALTER PUBLICATION " + enclose(name, '"');
  const auto refuse = [&](std::string_view problem, const std::string& sql) {
    return fail(fmt::format("publication {} {}", quote(name), problem), for_administrator(sql));
  };
  if (!sends_every_change) {
    return refuse("leaves out some kinds of change", alter + " SET (publish = 'insert, update, delete, truncate');");
  }
  if (table.kind == 'p' && !sends_roots) {
    return refuse("does not send a partition's changes as its root's, which takes Postgres 13 or later",
                  alter + " SET (publish_via_partition_root = true);");
  }
  const auto member = members.find(table.oid);
  if (member == members.end()) return {};
  const auto is_sent = [&](const std::string& column) {
    return std::ranges::contains(*member->second.columns, column);
  };
  if (!member->second.filters_rows && (!member->second.columns || std::ranges::all_of(loaded, is_sent))) return {};
  return refuse("sends only some of its rows or columns",
                fmt::format("{0} DROP TABLE {1}; {0} ADD TABLE {1};", alter, table.relation.sql_name));
}

std::string Publication::sql_to_add(const PostgresTable& table, int server_version) const {
  if (members.contains(table.oid)) return "";
  std::string add = fmt::format("ALTER PUBLICATION {} ADD TABLE {};", enclose(name, '"'), table.relation.sql_name);
  if (exists) return add;
  const char* options = server_version >= first_server_to_send_generated
                            ? " WITH (publish_via_partition_root = true, publish_generated_columns = stored)"
                        : server_version >= first_server_to_send_roots ? " WITH (publish_via_partition_root = true)"
                                                                       : "";
  return fmt::format("CREATE PUBLICATION {}{}; {}", enclose(name, '"'), options, add);
}

}  // namespace tidegate::postgres
