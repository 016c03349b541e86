#include "sources/postgres/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace tidegate::postgres {
namespace {

constexpr const char* tables_sql = R"(
  SELECT n.nspname, c.relname, pg_table_is_visible(c.oid) AND n.nspname = 'public'
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition
    AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
    AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
  ORDER BY 1, 2)";

constexpr const char* table_sql = R"(
  SELECT c.oid, n.nspname, c.relname, c.relkind, row_security_active(c.oid), has_table_privilege(c.oid, 'SELECT'),
         c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid), current_database(),
         pg_get_viewdef(c.oid),
         (SELECT string_agg(xmin::text, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p', 'v', 'm', 'f'))";

// Of the relation and of those that a view reads. Rows may be copied into some of them well after they were stamped.
constexpr const char* beneath_sql = R"(
  WITH RECURSIVE used(id) AS (
    SELECT $1::oid
    UNION
    SELECT next FROM used, LATERAL (
      SELECT refobjid FROM pg_rewrite r JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
      WHERE r.ev_class = id AND r.ev_type = '1' AND d.refclassid = 'pg_class'::regclass
      UNION ALL
      SELECT inhrelid FROM pg_inherits WHERE inhparent = id) AS step(next))
  SELECT bool_or(row_security_active(id)),
         bool_or(relkind IN ('m', 'f') OR id IN (SELECT srrelid FROM pg_subscription_rel)),
         string_agg(id::text, ',' ORDER BY id) FILTER (WHERE relkind IN ('r', 'p') AND NOT relispartition)
  FROM used JOIN pg_class ON oid = id)";

// Each step of the walk takes one domain or array off a column's type.
constexpr const char* columns_sql = R"(
  WITH RECURSIVE walk(attnum, type, modifier, arrays, depth) AS (
    SELECT attnum, atttypid, atttypmod, 0, 0
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT w.attnum, CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END,
           CASE WHEN t.typtype = 'd' THEN t.typtypmod ELSE w.modifier END, w.arrays + (t.typtype <> 'd')::int, w.depth + 1
    FROM walk w JOIN pg_type t ON t.oid = w.type
    WHERE t.typtype = 'd' OR (SELECT typarray FROM pg_type WHERE oid = t.typelem) = t.oid)
  SELECT DISTINCT ON (a.attnum) a.attname, format_type(a.atttypid, NULL), a.attnum, a.attnotnull,
         w.type, w.modifier, (SELECT typtype = 'e' FROM pg_type WHERE oid = w.type), greatest(w.arrays, a.attndims),
         (SELECT typdelim FROM pg_type WHERE oid = w.type), a.atttypid
  FROM walk w JOIN pg_attribute a ON a.attrelid = $1 AND a.attnum = w.attnum
  ORDER BY a.attnum, w.depth DESC)";

// One row for each column of each unique index that covers all rows: the primary key first, then the oldest.
constexpr const char* keys_sql = R"(
  SELECT i.indexrelid, a.attname, a.attnotnull
  FROM pg_index i CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY k(attnum, n)
  JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
  WHERE i.indrelid = $1 AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
    AND k.n <= i.indnkeyatts
  ORDER BY i.indisprimary DESC, i.indexrelid, k.n)";

// After a crash or a failover, transaction numbers may be given out again. Either one changes the server's start
// time or resets its statistics. A partition that is attached brings rows with old numbers.
constexpr const char* snapshot_sql = R"(
  WITH RECURSIVE tree(id) AS (SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id)
  SELECT pg_export_snapshot(), txid_snapshot_xmin(txid_current_snapshot()),
         concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
                   (SELECT extract(epoch FROM stats_reset) FROM pg_stat_bgwriter), string_agg(id::text, ',' ORDER BY id)),
         pg_is_in_recovery(), bool_and(relkind IN ('r', 'p', 'm')),
         sum(pg_table_size(id)), max(pg_relation_size(id)) / current_setting('block_size')::int,
         string_agg(relfilenode::text, ',' ORDER BY id)
  FROM tree JOIN pg_class ON oid = id)";

Result<void> read_keys(Connection& connection, PostgresTable& table) {
  std::vector<bool> all_not_null;
  std::optional<std::string> index;
  for (const Row& row : TG_TRY(connection.query(keys_sql, {table.oid}))) {
    if (std::exchange(index, row[0]) != row[0]) {
      table.relation.unique_keys.emplace_back();
      all_not_null.push_back(true);
    }
    table.relation.unique_keys.back().push_back(*row[1]);
    if (row[2] != "t") all_not_null.back() = false;
  }
  const auto first = std::ranges::find(all_not_null, true);
  if (first != all_not_null.end())
    table.relation.default_key = table.relation.unique_keys[first - all_not_null.begin()];
  return {};
}

// Tells servers apart, though not a primary from its replicas. Empty where a host keeps it from this user.
Result<std::string> server_identity(Connection& connection) {
  if (TG_TRY(connection.one_row("SELECT has_function_privilege('pg_control_system()', 'EXECUTE')"))[0] != "t")
    return "";
  return *TG_TRY(connection.one_row("SELECT system_identifier FROM pg_control_system()"))[0];
}

}  // namespace

std::string qualified(std::string_view schema, std::string_view table) {
  return (schema.empty() ? "" : enclose(schema, '"') + ".") + enclose(table, '"');
}

Result<std::vector<TableName>> list_tables(Connection& connection, const Names& schemas) {
  std::vector<TableName> names;
  for (const Row& row : TG_TRY(connection.query(tables_sql))) {
    if (!schemas.empty() && !std::ranges::contains(schemas, *row[0])) continue;
    names.push_back({.schema = row[2] == "t" ? "" : *row[0], .table = *row[1]});
  }
  return names;
}

Result<PostgresTable> lock_and_describe(Connection& connection, const TableSpec& spec) {
  const std::string name = qualified(spec.name.schema, spec.name.table);
  if (TG_TRY(connection.query(table_sql, {name})).empty())
    return no_such_table(spec, TG_TRY(list_tables(connection, {})));
  // Unlike LOCK TABLE, this works for materialized views and foreign tables, and with grants on single columns.
  TG_TRY(connection.query(fmt::format("SELECT FROM {} LIMIT 0", name)));

  const Row found = TG_TRY(connection.one_row(table_sql, {name}));
  const bool is_table = found[3] == "r" || found[3] == "p";
  const Row beneath = TG_TRY(connection.one_row(beneath_sql, {*found[0]}));
  const std::string database = TG_TRY(server_identity(connection)) + "/" + *found[7];
  const std::string view = found[8] ? *found[8] + beneath[2].value_or("") : "";
  PostgresTable table{.relation = {.sql_name = qualified(*found[1], *found[2]),
                                   .identity = is_table ? database + "/" + *found[0] : database,
                                   .storage = view,
                                   .definition = found[8] ? view : found[9].value_or("")},
                      .oid = *found[0],
                      .kind = found[3]->at(0),
                      .is_plain = is_table && found[5] == "t",
                      .hides_rows = (is_table ? found[4] : beneath[0]) == "t",
                      .is_copy = beneath[1] == "t"};
  for (const Row& row : TG_TRY(connection.query(columns_sql, {table.oid}))) {
    table.relation.columns.push_back({.name = *row[0],
                                      .declared = *row[1],
                                      .place = is_table ? *row[2] : "",
                                      .not_null = is_table && row[3] == "t"});
    table.types.push_back({.oid = static_cast<uint32_t>(number_in(row[4])),
                           .modifier = static_cast<int>(number_in(row[5])),
                           .is_enum = row[6] == "t",
                           .dimensions = static_cast<int>(number_in(row[7])),
                           .delimiter = row[8]->at(0),
                           .declared_oid = static_cast<uint32_t>(number_in(row[9]))});
  }
  TG_TRY(read_keys(connection, table));
  // An index does not reach the tables that inherit from this one.
  if (found[6] == "t") table.relation.unique_keys.clear();
  return table;
}

Result<ExportedSnapshot> export_snapshot(Connection& connection, const PostgresTable& table) {
  const Row row = TG_TRY(connection.one_row(snapshot_sql, {table.oid}));
  return ExportedSnapshot{.name = *row[0],
                          .oldest_transaction = number_in(row[1]),
                          .lineage = *row[2],
                          .files = *row[7],
                          .on_replica = row[3] == "t",
                          .is_local_storage = row[4] == "t",
                          .bytes = number_in(row[5]),
                          .pages = number_in(row[6])};
}

bool tracks_writers(const PostgresTable& table, const ExportedSnapshot& snapshot) {
  return table.is_plain && !table.hides_rows && snapshot.is_local_storage && !snapshot.on_replica;
}

std::string written_since(int64_t oldest, const ExportedSnapshot& snapshot) {
  // Rows carry only 32 bits of a transaction's number, so ages compare rightly only within half that range.
  if (oldest > snapshot.oldest_transaction || snapshot.oldest_transaction - oldest > (int64_t{1} << 30)) return "";
  return fmt::format("age(xmin) <= age('{}'::xid)", static_cast<uint32_t>(oldest));
}

}  // namespace tidegate::postgres
