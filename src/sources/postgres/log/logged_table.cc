#include "sources/postgres/log/logged_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace tidegate::postgres {
namespace {

constexpr int first_server_to_guard_generated = 180000;
constexpr uint32_t inet_oid = 869;

constexpr std::string_view with_tree = R"(
  WITH RECURSIVE tree(id) AS (SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id))";

// The table, then its partitions or the tables that inherit from it.
constexpr std::string_view parts_sql = R"(
  SELECT c.oid, c.oid::regclass::text, c.relkind, c.relpersistence, c.relreplident, c.relfilenode, c.relnatts,
         (SELECT min(i.xmin::text) FROM pg_inherits i WHERE i.inhrelid = c.oid), c.relispartition
  FROM tree JOIN pg_class c ON c.oid = id ORDER BY c.oid <> $1, c.oid)";

constexpr std::string_view version_sql = R"(
  SELECT string_agg(concat_ws(' ', c.oid, c.relnamespace, c.relname, c.relfilenode,
                              (SELECT string_agg(xmin::text, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = id)),
                    ',' ORDER BY c.oid)
  FROM tree JOIN pg_class c ON c.oid = id)";

// The columns that were added with a value for the rows that were there.
constexpr std::string_view prefilled_sql = R"(
  SELECT DISTINCT attname FROM tree JOIN pg_attribute ON attrelid = id WHERE atthasmissing OR attgenerated <> '')";

// One row for each column of each key that holds at every moment and for every row: the primary key first.
constexpr const char* keys_sql = R"(
  SELECT i.indexrelid, a.attname, i.indisprimary, i.indisreplident
  FROM pg_index i CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY k(attnum, n)
  JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
  WHERE i.indrelid = $1 AND i.indisunique AND i.indisvalid AND i.indimmediate AND i.indpred IS NULL
    AND i.indexprs IS NULL AND k.n <= i.indnkeyatts
  ORDER BY i.indisprimary DESC, i.indexrelid, k.n)";

constexpr const char* generated_sql =
    "SELECT attname, attgenerated FROM pg_attribute WHERE attrelid = $1 AND attgenerated <> '' AND NOT attisdropped";

constexpr const char* marks_sql = R"(
  SELECT 'label ' || oid || '.' || left(md5(enumlabel), 8), enumtypid, enumlabel::text FROM pg_enum WHERE enumtypid = ANY ($1::oid[])
  UNION ALL
  SELECT 'timeline ' || left(pg_walfile_name(pg_current_wal_lsn()), 8), NULL, NULL WHERE NOT pg_is_in_recovery()
  ORDER BY 1)";

// Whether a partition still has its first file, whether it was made as a partition, and the condition for its rows.
// Attaching a table touches all its columns, so one that is as old as the system columns shows that it never was.
constexpr const char* new_partition_sql = R"(
  SELECT relfilenode IN (0, c.oid),
         EXISTS (SELECT FROM pg_attribute a JOIN pg_attribute made ON made.attrelid = a.attrelid AND made.attnum = -1
                 WHERE a.attrelid = c.oid AND a.attnum > 0 AND a.xmin = made.xmin AND a.cmin = made.cmin),
         coalesce(pg_get_partition_constraintdef(c.oid), 'true')
  FROM pg_class c WHERE c.oid = $1)";

struct Part {
  std::string oid, name, kind, persistence, identity, file, columns_ever, attached_by;
  bool is_partition = false;
};

struct Key {
  Names columns;
  bool is_primary = false;
  bool is_identity = false;
};

Result<Rows> query_tree(Connection& connection, std::string_view sql, const PostgresTable& table) {
  return connection.query(std::string(with_tree) + std::string(sql), {table.oid});
}

std::unexpected<Error> unfit(const TableSpec& spec, std::string_view problem, const std::string& cure = "") {
  return spec.wrong("replication_method", fmt::format("cannot be log_based: {}", problem),
                    (cure.empty() ? "" : cure + " Or ") + "use `replication_method: full` or `incremental`");
}

Result<std::vector<Part>> read_parts(Connection& connection, const TableSpec& spec, const PostgresTable& table) {
  if (table.kind != 'r' && table.kind != 'p') return unfit(spec, "it is a view or a foreign table, which has no log");
  if (table.hides_rows) {
    return unfit(spec, "row-level security would hide rows from its copy, but not from its log",
                 for_administrator("ALTER ROLE <this user> BYPASSRLS;"));
  }
  std::vector<Part> parts;
  for (const Row& row : TG_TRY(query_tree(connection, parts_sql, table))) {
    const Part& part = parts.emplace_back(*row[0], *row[1], *row[2], *row[3], *row[4], *row[5], *row[6],
                                          row[7].value_or(""), row[8] == "t");
    if (parts.size() > 1 && !part.is_partition) return unfit(spec, "other tables inherit from it");
    if (part.kind == "f") return unfit(spec, fmt::format("its partition {} is a foreign table", printable(part.name)));
    if (part.persistence == "p") continue;
    return unfit(spec, printable(part.name) + " is unlogged",
                 for_administrator(fmt::format("ALTER TABLE {} SET LOGGED;", part.name)));
  }
  return parts;
}

Result<std::vector<Key>> read_keys(Connection& connection, const PostgresTable& table) {
  std::vector<Key> keys;
  std::optional<std::string> index;
  for (const Row& row : TG_TRY(connection.query(keys_sql, {table.oid}))) {
    if (std::exchange(index, row[0]) != row[0]) keys.push_back({{}, row[2] == "t", row[3] == "t"});
    keys.back().columns.push_back(*row[1]);
  }
  const auto may_be_null = [&](const std::string& name) {
    return !std::ranges::find(table.relation.columns, name, &SourceColumn::name)->not_null;
  };
  std::erase_if(keys, [&](const Key& key) { return std::ranges::any_of(key.columns, may_be_null); });
  return keys;
}

// The key by which the log names the rows of an update or a delete. None if it sends them whole.
Result<Names> identity_of(const TableSpec& spec, const std::vector<Part>& parts, const std::vector<Key>& keys) {
  const Part& root = parts[0];
  const bool has_primary = !keys.empty() && keys[0].is_primary;
  if (root.kind == "p") {
    // A partition does not inherit a replica identity, so only a primary key reaches those that are made later.
    if (!has_primary)
      return unfit(spec, "it is partitioned and has no primary key, or only a deferrable one", "Add one.");
    for (const Part& part : parts) {
      if (part.identity == "d" || part.identity == "f") continue;
      return unfit(spec, fmt::format("the replica identity of {} is not its primary key", printable(part.name)),
                   for_administrator(fmt::format("ALTER TABLE {} REPLICA IDENTITY DEFAULT;", part.name)));
    }
    return keys[0].columns;
  }
  if (root.identity == "f") return Names();
  if (root.identity == "d" && has_primary) return keys[0].columns;
  const auto chosen = std::ranges::find_if(keys, &Key::is_identity);
  if (root.identity == "i" && chosen != keys.end()) return chosen->columns;
  return unfit(
      spec,
      "it has no replica identity, and Postgres refuses every UPDATE and DELETE on such a table while it is published",
      for_administrator(
          fmt::format("ALTER TABLE {} REPLICA IDENTITY {};", root.name, has_primary ? "DEFAULT" : "FULL")));
}

bool holds_all(const Names& all, const Names& some) {
  return std::ranges::all_of(some, [&](const std::string& name) { return std::ranges::contains(all, name); });
}

// Generated columns that the log does not send are left out of the copy too, so that none goes stale.
Result<Names> unsent_columns(Connection& connection, const Publication& publication, const PostgresTable& table) {
  Names unsent;
  for (const Row& row : TG_TRY(connection.query(generated_sql, {table.oid}))) {
    if (row[1] != "s" || !publication.sends_generated) unsent.push_back(*row[0]);
  }
  return unsent;
}

}  // namespace

Result<LoggedTable> LoggedTable::inspect(Connection& connection, const PlanRequest& request,
                                         const Publication& publication) {
  const TableSpec& spec = request.table;
  PostgresTable table = TG_TRY(lock_and_describe(connection, spec));
  std::string version = TG_TRY(table_version(connection, table));  // First, since partitions can come despite the lock.
  const std::vector<Part> parts = TG_TRY(read_parts(connection, spec, table));
  std::vector<Key> keys = TG_TRY(read_keys(connection, table));
  const Names identity = TG_TRY(identity_of(spec, parts, keys));

  const Names unsent = TG_TRY(unsent_columns(connection, publication, table));
  const auto is_unsent = [&](const std::string& name) { return std::ranges::contains(unsent, name); };
  const bool has_whole_rows = std::ranges::contains(parts, "f", &Part::identity);
  if (std::ranges::any_of(identity, is_unsent) ||
      (has_whole_rows && !unsent.empty() && connection.server_version() >= first_server_to_guard_generated)) {
    return unfit(spec, listing("its replica identity has generated columns that the log does not send:", unsent),
                 "Give it a replica identity without them.");
  }
  std::erase_if(keys, [&](const Key& key) { return std::ranges::any_of(key.columns, is_unsent); });

  // A key that can repeat, if only within a statement, would make one row take another's place.
  Relation& relation = table.relation;
  relation.default_key = !identity.empty() || keys.empty() ? identity : keys[0].columns;
  relation.unique_keys.clear();
  for (const Key& key : keys) relation.unique_keys.push_back(key.columns);
  Selection selection = TG_TRY(Selection::make(request, relation));
  if (const auto& wanted = spec.primary_key) {
    const bool is_unique = std::ranges::any_of(keys, [&](const Key& key) { return holds_all(*wanted, key.columns); });
    if (identity.empty() ? (!is_unique && !wanted->empty()) || std::ranges::any_of(*wanted, is_unsent)
                         : !is_unique || !holds_all(identity, *wanted)) {
      return spec.wrong("primary_key", "has a primary_key that Postgres does not both enforce and log",
                        "remove it, and the replica identity tells the rows apart");
    }
  }

  Names warnings;
  Names loaded;
  Names enums;
  std::erase_if(selection.columns(), [&](const SelectedColumn& column) {
    if (!is_unsent(column.output.name)) return false;
    warnings.push_back(fmt::format("column {} is left out, since it is generated and the log does not send it",
                                   quote(column.output.name)));
    return true;
  });
  for (const SelectedColumn& column : selection.columns()) {
    loaded.push_back(column.output.name);
    if (table.types[column.index].is_enum) enums.push_back(std::to_string(table.types[column.index].oid));
  }
  const std::optional<std::string> entry = TG_TRY(publication.entry_of(connection, table, loaded));

  LoggedTable logged{.table = std::move(table), .selection = std::move(selection), .warnings = std::move(warnings)};
  LogPosition& position = logged.position = {.columns_ever = std::stoi(parts[0].columns_ever)};
  logged.version = std::move(version);
  logged.is_published = entry.has_value();
  if (entry) position.marks.push_back("publication " + *entry);
  for (const Row& row : TG_TRY(connection.query(marks_sql, {"{" + join(enums, ",") + "}"}))) {
    position.marks.push_back(*row[0]);
    if (row[1]) logged.labels[static_cast<uint32_t>(std::stoul(*row[1]))].insert(*row[2]);
  }
  for (const Part& part : parts | std::views::drop(1)) {
    logged.partitions.insert(static_cast<uint32_t>(std::stoul(part.oid)));
    position.marks.push_back(fmt::format("partition {} {}.{}", part.oid, part.file, part.attached_by));
  }
  logged.files = parts[0].file;
  return logged;
}

Result<void> LoggedTable::check_no_gap(const LogPosition& before) const {
  for (const std::string& mark : before.marks) {
    const bool is_publication = mark.starts_with("publication");
    if ((!is_publication && !mark.starts_with("timeline")) || std::ranges::contains(position.marks, mark)) continue;
    return fail(ErrorKind::unlogged, is_publication ? "it has been out of the publication, or that has been altered"
                                                    : "the server has been restored or has failed over");
  }
  return {};
}

Result<std::string> LoggedTable::unlogged_change(Connection& connection, const LogPosition& before,
                                                 const Shape& shape) {
  const std::set<std::string> old_marks(before.marks.begin(), before.marks.end());
  const std::set<std::string> marks(position.marks.begin(), position.marks.end());
  for (const std::string& mark : old_marks) {
    if (marks.contains(mark)) continue;
    return mark.starts_with("label") ? "a label of an enum has been renamed or has gone"
                                     : "a partition has been removed, emptied or rewritten";
  }
  for (const std::string& mark : marks) {
    if (old_marks.contains(mark) || !mark.starts_with("partition")) continue;
    const Row found = TG_TRY(connection.one_row(new_partition_sql, {std::string(split(mark, ' ')[1])}));
    if (found[0] != "t") return "a new partition has been emptied or rewritten";
    if (found[1] == "t") continue;
    if (!TG_TRY(connection.query(fmt::format("SELECT FROM {} WHERE {} LIMIT 1", table.relation.sql_name, *found[2])))
             .empty()) {
      return "a partition has been attached, whose rows may not be in the log";
    }
  }

  const auto is_young = [&](const SourceColumn& column) { return std::stoi(column.place) > before.columns_ever; };
  const bool all_young_are_left =
      std::ranges::count_if(table.relation.columns, is_young) == position.columns_ever - before.columns_ever;
  for (const SelectedColumn& column : selection.columns()) {
    const SourceColumn& source = table.relation.columns[column.index];
    if (shape.types.contains(source.name)) continue;
    if (!is_young(source) || !all_young_are_left ||
        std::ranges::contains(TG_TRY(query_tree(connection, prefilled_sql, table)), Row{source.name})) {
      return fmt::format("column {} is new, and the log does not have all its values", quote(source.name));
    }
  }
  return "";
}

Plan LoggedTable::start_plan() const {
  Plan plan = selection.start_plan();
  plan.shape.storage = digest(files);
  plan.position = position.to_json();
  plan.moved = true;
  plan.warnings.insert(plan.warnings.end(), warnings.begin(), warnings.end());
  return plan;
}

DecodedTable LoggedTable::for_decoding(const Plan& plan, const Shape& shape, bool checks_utf8) {
  DecodedTable decoded{.oid = static_cast<uint32_t>(std::stoul(table.oid)), .partitions = partitions};
  for (const SelectedColumn& column : selection.columns()) {
    const BaseType& type = table.types[column.index];
    const bool is_label = type.is_enum && type.dimensions <= 1;
    decoded.columns.push_back(
        {.output = column.output,
         .form = {type.delimiter, type.oid == inet_oid, checks_utf8, is_label ? labels[type.oid] : TextForm::Labels()},
         .type = type.declared_oid,
         .is_key = std::ranges::contains(plan.key, column.output.name),
         .is_new = !shape.types.contains(column.output.name)});
  }
  for (const SourceColumn& column : table.relation.columns) decoded.unwanted.push_back(column.name);
  for (const auto& entry : shape.types) decoded.unwanted.push_back(entry.first);
  std::erase_if(decoded.unwanted, [&](const std::string& name) { return plan.shape.types.contains(name); });
  return decoded;
}

Result<std::string> table_version(Connection& connection, const PostgresTable& table) {
  return TG_TRY(query_tree(connection, version_sql, table)).at(0).at(0).value_or("");
}

}  // namespace tidegate::postgres
