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

// Each way in which it has the table or one that the table is a partition of. The view pg_publication_tables would
// wait for a lock on any published table.
constexpr const char* entries_sql = R"(
  SELECT c.oid = $2, coalesce(r.oid, s.oid, 0), to_jsonb(r)->>'prqual' IS NOT NULL,
         (SELECT json_agg(attname) FROM pg_attribute
          WHERE attrelid = c.oid AND attnum::text IN (SELECT jsonb_array_elements_text(nullif(to_jsonb(r)->'prattrs', 'null'))))
  FROM pg_publication p JOIN pg_class c ON c.oid IN (SELECT $2::oid UNION SELECT relid FROM pg_partition_ancestors($2::oid))
  LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
  LEFT JOIN {} s ON s.pnpubid = p.oid AND s.pnnspid = c.relnamespace
  WHERE pubname = $1 AND (puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL) ORDER BY 1 DESC, 2)";

constexpr const char* no_schemas_sql = "(SELECT 0::oid AS oid, 0::oid AS pnpubid, 0::oid AS pnnspid)";

}  // namespace

std::string for_administrator(std::string_view sql) { return "have an administrator run: " + printable(sql); }

Result<Publication> Publication::read(Connection& connection, const std::string& name) {
  const int version = connection.server_version();
  const Rows found = TG_TRY(connection.query(publication_sql, {name}));
  Publication publication{.name = name,
                          .sends_generated = version >= first_server_to_send_generated,
                          .sends_roots = version >= first_server_to_send_roots};
  if (found.empty()) return publication;
  publication.version = *found[0][0];
  publication.sends_every_change = found[0][1] == "t";
  publication.sends_roots = found[0][2] == "true";
  publication.sends_generated = found[0][3] == "s";
  return publication;
}

Result<std::optional<std::string>> Publication::entry_of(Connection& connection, const PostgresTable& table,
                                                         const Names& loaded) const {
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
  const bool has_schemas = connection.server_version() >= first_server_with_schemas;
  const Rows entries = TG_TRY(connection.query(
      fmt::format(entries_sql, has_schemas ? "pg_publication_namespace" : no_schemas_sql), {name, table.oid}));
  if (entries.empty()) return std::nullopt;
  if (sends_roots && entries.back()[0] != "t") {
    return fail(fmt::format("it is a partition, and publication {} sends its changes as its root's", quote(name)),
                "load the root instead, or this partition in a pipeline with another publication");
  }
  const Row& entry = entries[0];
  const Names sent = entry[3] ? TG_TRY(parse_json(*entry[3])).get<Names>() : loaded;
  const auto is_sent = [&](const std::string& column) { return std::ranges::contains(sent, column); };
  if (entry[2] != "t" && std::ranges::all_of(loaded, is_sent)) return version + "." + *entry[1];
  return refuse("sends only some of its rows or columns",
                fmt::format("{0} DROP TABLE {1}; {0} ADD TABLE {1};", alter, table.relation.sql_name));
}

std::string Publication::sql_to_add(const PostgresTable& table, int server_version) const {
  std::string add = fmt::format("ALTER PUBLICATION {} ADD TABLE {};", enclose(name, '"'), table.relation.sql_name);
  if (!version.empty()) return add;
  const char* options = server_version >= first_server_to_send_generated
                            ? " WITH (publish_via_partition_root = true, publish_generated_columns = stored)"
                        : server_version >= first_server_to_send_roots ? " WITH (publish_via_partition_root = true)"
                                                                       : "";
  return fmt::format("CREATE PUBLICATION {}{}; {}", enclose(name, '"'), options, add);
}

}  // namespace tidegate::postgres
