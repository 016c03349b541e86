#include "sources/postgres/postgres_cursor.h"

#include <fmt/format.h>

#include "sources/postgres/column_types.h"
#include "sources/window_plan.h"

namespace tidegate::postgres {
namespace {

// Every transaction holds a lock on its own virtual id from its start; a real id comes only with its first write.
// A session that is not known to be harmless counts. Autovacuum and the server's other helpers have no user.
constexpr const char* running_sql = R"(
  SELECT 'pid ' || l.pid || ', ' || l.virtualxid FROM pg_locks l
  WHERE l.locktype = 'virtualxid' AND l.virtualxid = l.virtualtransaction AND l.granted
    AND NOT EXISTS (
      SELECT FROM pg_stat_activity a WHERE a.pid = l.pid
        AND (a.datname <> current_database() OR a.usesysid IS NULL OR a.application_name = $1))
    AND l.pid <> pg_backend_pid())";

constexpr const char* prepared_sql =
    "SELECT 'prepared transaction ' || transaction FROM pg_prepared_xacts WHERE database = current_database()";

class Probe final : public CursorProbe {
 public:
  Probe(Connection& connection, CursorKind kind, const Selection& selection)
      : connection_(connection),
        kind_(kind),
        column_(selection.quoted(selection.cursor().output.name)),
        table_(selection.relation().sql_name),
        witnessed_(selection.cursor_is_unique() ? selection.quoted_columns() : Names()) {}

  Result<SourceClock> clock() override { return read_clock(connection_); }

  Result<std::optional<int64_t>> greatest(std::optional<int64_t> at_most) override {
    const std::string limit =
        at_most ? fmt::format(" WHERE {0} <= {1} AND {0} > '-infinity'", column_, cursor_literal(kind_, *at_most)) : "";
    return extreme("max", limit);
  }

  Names witnessed_columns() const override { return witnessed_; }
  Result<std::optional<int64_t>> least() override { return extreme("min", ""); }

  Result<Names> row_at(int64_t id) override {
    Names hashes;
    for (const std::string& column : witnessed_) hashes.push_back(fmt::format("hashtextextended({}::text, 0)", column));
    const std::string sql =
        fmt::format("SELECT {} FROM {} WHERE {} = {}", join(hashes, ", "), table_, column_, cursor_literal(kind_, id));
    Names values;
    for (const Row& row : TG_TRY(connection_.query(sql))) {
      for (const auto& value : row) values.push_back(value.value_or(""));
    }
    return values;
  }

  Result<std::string> files() override {
    return TG_TRY(connection_.one_row("SELECT pg_relation_filenode(to_regclass($1))", {table_}))[0].value_or("");
  }

  Result<OpenTransactions> open_transactions() override {
    OpenTransactions open;
    TG_TRY(connection_.query("SELECT pg_stat_clear_snapshot()"));
    for (const Row& row : TG_TRY(connection_.query(running_sql, {application_name}))) open.running.push_back(*row[0]);
    for (const Row& row : TG_TRY(connection_.query(prepared_sql))) open.prepared.push_back(*row[0]);
    return open;
  }

 private:
  Result<std::optional<int64_t>> extreme(const char* function, const std::string& where) {
    const Row row =
        TG_TRY(connection_.one_row(fmt::format("SELECT {}({}) FROM {}{}", function, column_, table_, where)));
    if (!row[0]) return std::nullopt;
    return within("its cursor", parse_cursor(kind_, *row[0]));
  }

  Connection& connection_;
  CursorKind kind_;
  std::string column_;
  std::string table_;
  Names witnessed_;
};

}  // namespace

std::string cursor_literal(CursorKind kind, int64_t value) {
  if (kind == CursorKind::id) return fmt::format("'{}'::int8", value);
  const char* type = kind == CursorKind::date ? "date" : kind == CursorKind::timestamp ? "timestamp" : "timestamptz";
  return fmt::format("'{}'::{}", format_cursor(kind, value), type);
}

Result<SourceClock> read_clock(Connection& connection) {
  const Row row =
      TG_TRY(connection.one_row("SELECT t, t::timestamp, current_setting('TimeZone') FROM clock_timestamp() AS t"));
  return SourceClock{.instant = TG_TRY(parse_cursor(CursorKind::timestamptz, *row[0])),
                     .wall = TG_TRY(parse_cursor(CursorKind::timestamp, *row[1])),
                     .zone = *row[2]};
}

Result<CursorStep> step_postgres_cursor(Connection& connection, const PlanRequest& request, const PostgresTable& table,
                                        const Selection& selection) {
  const size_t index = selection.cursor().index;
  const auto kind = cursor_kind(table.types[index]);
  if (!kind) return unfit_cursor(request.table, table.relation.columns[index].declared);
  Probe probe(connection, *kind, selection);
  return step_cursor(request, *kind, probe);
}

Result<std::string> window_rows(Connection& connection, const PlanRequest& request, const PostgresTable& table,
                                const Selection& selection, Plan& plan) {
  const SelectedColumn& column = selection.cursor();
  const CursorKind kind = cursor_kind(table.types[column.index]).value_or(CursorKind::id);
  const std::string sql = selection.quoted(column.output.name);
  const WindowKey key{kind, sql, [&](int64_t value) { return cursor_literal(kind, value); },
                      table.relation.columns[column.index].not_null ? "" : sql + " IS NULL",
                      [&](Micros instant) -> Result<Micros> {
                        const Row row = TG_TRY(connection.one_row(
                            fmt::format("SELECT {}::timestamp", cursor_literal(CursorKind::timestamptz, instant))));
                        return parse_cursor(CursorKind::timestamp, *row[0]);
                      }};
  const auto has_rows = [&](const std::string& query) -> Result<bool> {
    return !TG_TRY(connection.query(query)).empty();
  };
  return plan_window(request, selection, key, has_rows, plan);
}

std::string changed_rows(CursorStep& step, const PostgresTable& table, const Selection& selection,
                         const ExportedSnapshot& snapshot) {
  const SourceColumn& cursor = table.relation.columns[selection.cursor().index];
  const auto compared = [&](const char* relation, int64_t value) {
    return fmt::format("{} {} {}", selection.quoted(cursor.name), relation, cursor_literal(step.next.kind, value));
  };
  std::string range = step.from ? compared(">=", *step.from) : "";
  if (step.from && !cursor.not_null) range += fmt::format(" OR {} IS NULL", selection.quoted(cursor.name));

  // A keyless table must send its whole overlap, or a new row would be taken for an older one that equals it.
  if (!tracks_writers(table, snapshot) || !selection.has_key()) return range;
  const std::string reading = digest(snapshot.lineage + compact_json(selection.row_queries("").at(0)));
  step.next.shortcut = {
      {"reading", reading}, {"xmin", snapshot.oldest_transaction}, {"from", value_or_null(step.from)}};

  const Json& last = step.previous.shortcut;
  if (step.rereads || !last.is_object() || last.value("reading", "") != reading) return range;
  std::string unread = written_since(last.at("xmin").get<int64_t>(), snapshot);
  if (unread.empty()) return range;
  if (const auto read_from = optional_member<int64_t>(last, "from"); step.from < read_from) {
    unread += " OR " + compared("<", *read_from);
  }
  return all_of({range, unread});
}

}  // namespace tidegate::postgres
