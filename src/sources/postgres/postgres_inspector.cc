#include <fmt/format.h>

#include "sources/inspector.h"
#include "sources/postgres/column_types.h"
#include "sources/postgres/log/publication.h"
#include "sources/postgres/log/slot.h"
#include "sources/postgres/postgres_cursor.h"
#include "sources/postgres/postgres_source.h"

namespace tidegate::postgres {
namespace {

constexpr int64_t much_wal = int64_t{1} << 30;

// The conditions are those of list_tables. A table's figures are the sums over its partitions.
constexpr const char* survey_sql = R"(
  WITH RECURSIVE tree(root, id) AS (
    SELECT c.oid, c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
      AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    UNION SELECT root, inhrelid FROM pg_inherits JOIN tree ON inhparent = id)
  SELECT n.nspname, t.relname, pg_table_is_visible(t.oid) AND n.nspname = 'public',
         string_agg(part.oid || '.' || part.relfilenode, ',' ORDER BY part.oid) ||
           (SELECT coalesce(string_agg(xmin::text, ',' ORDER BY attnum), '') FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0) ||
           (SELECT coalesce(sum(indexrelid::int8), 0) FROM pg_index WHERE indrelid = t.oid AND indisunique),
         sum(greatest(part.reltuples::int8, pg_stat_get_live_tuples(id))) FILTER (WHERE part.relkind = 'r'),
         sum(pg_stat_get_tuples_inserted(id)), sum(pg_stat_get_tuples_updated(id)), sum(pg_stat_get_tuples_deleted(id)),
         current_setting('track_counts')::bool AND NOT pg_is_in_recovery()
  FROM tree JOIN pg_class t ON t.oid = root JOIN pg_namespace n ON n.oid = t.relnamespace JOIN pg_class part ON part.oid = id
  GROUP BY n.nspname, t.relname, t.oid ORDER BY 1, 2)";

// 19 is BEFORE, UPDATE and FOR EACH ROW. A trigger's arguments, as those of moddatetime, count as assignments.
constexpr const char* columns_sql = R"(
  SELECT EXISTS (SELECT FROM pg_index WHERE indrelid = a.attrelid AND indkey[0] = a.attnum AND indisvalid AND indpred IS NULL),
         (SELECT string_agg(prosrc || '; new.' || replace(encode(tgargs, 'escape'), E'\\000', '=; new.'), ';')
          FROM pg_trigger g JOIN pg_proc p ON p.oid = tgfoid
          WHERE tgrelid = a.attrelid AND tgtype & 19 = 19 AND tgenabled IN ('O', 'A')),
         s.seqincrement > 0 AND NOT s.seqcycle, s.seqcache, s.seqrelid::regclass::text
  FROM pg_attribute a LEFT JOIN pg_sequence s ON s.seqrelid = (
    SELECT min(id) FROM (
      SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
        AND refobjid = a.attrelid AND refobjsubid = a.attnum AND deptype = 'i'
      UNION ALL
      SELECT refobjid FROM pg_attrdef f JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = f.oid
      WHERE adrelid = a.attrelid AND adnum = a.attnum AND refobjid <> adrelid AND refclassid = 'pg_class'::regclass) AS used(id))
  WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum)";

constexpr const char* rights_sql = R"(
  SELECT rolreplication OR rolsuper OR EXISTS (SELECT FROM pg_roles g WHERE g.rolname = 'rds_replication' AND pg_has_role(g.oid, 'USAGE')),
         has_database_privilege(current_database(), 'CREATE') OR EXISTS (SELECT FROM pg_publication),
         current_setting('max_replication_slots')::int > (SELECT count(*) FROM pg_replication_slots),
         current_setting('max_wal_senders')::int > 0
  FROM pg_roles WHERE rolname = session_user)";

constexpr const char* slots_sql = R"(
  SELECT slot_name, active, (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - restart_lsn)::int8,
         current_setting('max_slot_wal_keep_size', true) = '-1'
  FROM pg_replication_slots WHERE restart_lsn IS NOT NULL AND NOT temporary AND database = current_database() ORDER BY 1)";

class PostgresInspector final : public Inspector {
 public:
  PostgresInspector(Address address, Names schemas) : pool_(std::move(address)), schemas_(std::move(schemas)) {}

  // Answers are parsed, so the session's spelling of times must be known.
  Result<void> connect() {
    session_ = TG_TRY(Connection::open(pool_.address()));
    TG_TRY(session_->script("SET DateStyle = ISO; SET lock_timeout = '30s'"));
    account_ = *TG_TRY(session_->one_row("SELECT quote_ident(session_user)"))[0];
    return {};
  }

  std::string database() override { return session_->database(); }
  std::string account() override { return account_; }
  bool log_needs_slot() const override { return true; }

  Result<std::vector<TableSign>> survey() override {
    std::vector<TableSign> signs;
    for (const Row& row : TG_TRY(session_->query(survey_sql))) {
      if (!schemas_.empty() && !std::ranges::contains(schemas_, *row[0])) continue;
      signs.push_back(
          {.name = {row[2] == "t" ? "" : *row[0], *row[1]},
           .version = digest(row[3].value_or("")),
           .rows = number_in(row[4]),
           .counts = row[8] == "t" ? std::optional(WriteCounts{number_in(row[5]), number_in(row[6]), number_in(row[7])})
                                   : std::nullopt,
           .checksum = "sum(hashtextextended(t.xmin::text || ROW(t.*)::text, 0))",
           .sql_name = qualified(*row[0], *row[1])});
    }
    return signs;
  }

  Result<TableFacts> describe(const TableSpec& spec) override {
    Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
    const PostgresTable table = TG_TRY(lock_and_describe(*transaction, spec));
    TableFacts facts{
        .relation = table.relation, .is_view = table.kind == 'v' || table.kind == 'f', .hides_rows = table.hides_rows};
    for (const Row& row : TG_TRY(transaction->query(columns_sql, {table.oid}))) {
      facts.columns.push_back(
          {cursor_kind(table.types.at(facts.columns.size())), row[0] == "t",
           assigns(row[1].value_or(""), "new.", table.relation.columns.at(facts.columns.size()).name), false,
           row[2] == "t", std::max<int64_t>(number_in(row[3]), 1), row[4].value_or("")});
    }
    TG_TRY(pool_.finish(std::move(transaction)));
    return facts;
  }

  Result<Names> ask(const std::string& sql) override { return first_row_of(TG_TRY(session_->query(sql))); }

  Result<SourceClock> clock() override { return read_clock(*session_); }
  std::string literal(CursorKind kind, int64_t value) const override { return cursor_literal(kind, value); }

  std::string sql_to_grant(const TableName& table) override {
    const std::string schema = table.schema.empty() ? "public" : table.schema;
    return fmt::format("GRANT USAGE ON SCHEMA {0} TO {2}; GRANT SELECT ON {1} TO {2};", enclose(schema, '"'),
                       qualified(schema, table.table), account_);
  }

  std::string sql_to_index(const TableFacts& table, const std::string& column) const override {
    return fmt::format("CREATE INDEX ON {} ({});", table.relation.sql_name, table.quoted(column));
  }

  std::string sql_to_stamp(const TableFacts& table, const std::string& column) const override {
    const std::string name = table.quoted("stamp_" + column);
    return fmt::format(
        "CREATE OR REPLACE FUNCTION {0}() RETURNS trigger LANGUAGE plpgsql AS {1}; "
        "CREATE TRIGGER {0} BEFORE INSERT OR UPDATE ON {2} FOR EACH ROW EXECUTE FUNCTION {0}();",
        name, enclose(fmt::format("BEGIN NEW.{} = now(); RETURN NEW; END", table.quoted(column)), '\''),
        table.relation.sql_name);
  }

  Result<void> check_log() override {
    TG_TRY(check_wal_level(*session_));
    const Row rights = TG_TRY(session_->one_row(rights_sql));
    if (rights[0] != "t")
      return fail("this role may not replicate",
                  for_administrator(fmt::format("ALTER ROLE {} REPLICATION;", account_)));
    if (rights[1] != "t") {
      return fail(
          "this role may not make a publication",
          for_administrator(fmt::format("GRANT CREATE ON DATABASE {} TO {};", enclose(database(), '"'), account_)));
    }
    if (rights[2] == "t" && rights[3] == "t") return {};
    return fail(
        "the server has no replication slot or sender to spare",
        for_administrator(
            "ALTER SYSTEM SET max_replication_slots = 20; ALTER SYSTEM SET max_wal_senders = 20; and restart it"));
  }

  Result<std::vector<ServerFinding>> log_findings() override {
    std::vector<ServerFinding> findings;
    bool is_unlimited = false;
    for (const Row& row : TG_TRY(session_->query(slots_sql))) {
      is_unlimited = row[3] == "t";
      findings.push_back({number_in(row[2]) >= much_wal,
                          fmt::format("slot {} holds {} of WAL{}", printable(*row[0]), format_bytes(number_in(row[2])),
                                      row[1] == "t" ? "" : ", and nothing is reading it now"),
                          fmt::format("run its pipeline; or, if nothing needs it: SELECT pg_drop_replication_slot({});",
                                      enclose(*row[0], '\'')),
                          row[0]->starts_with("tidegate")});
    }
    if (is_unlimited)
      findings.push_back({false, "nothing limits the WAL that a slot may hold",
                          "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();"});
    return findings;
  }

 private:
  Pool pool_;
  Names schemas_;
  std::unique_ptr<Connection> session_;  // Outside any transaction, so that a question is one statement.
  std::string account_;
};

}  // namespace
}  // namespace tidegate::postgres

namespace tidegate {

Result<std::unique_ptr<Inspector>> inspect_postgres(const SourceSpec& spec) {
  auto inspector =
      std::make_unique<postgres::PostgresInspector>(TG_TRY(postgres::Address::from_spec(spec)), spec.schemas);
  TG_TRY(inspector->connect());
  return inspector;
}

}  // namespace tidegate
