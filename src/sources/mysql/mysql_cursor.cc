#include "sources/mysql/mysql_cursor.h"

#include <fmt/format.h>

#include "base/interrupt.h"
#include "base/random.h"
#include "sources/window_plan.h"

namespace tidegate::mysql {
namespace {

constexpr Micros cache_rest = 105'000;

// Nothing if the cache was stale. It is fresh only if it shows this very statement, in a transaction of our own.
Result<std::optional<OpenTransactions>> read_cache(Connection& connection) {
  const std::string token = random_uuid();
  TG_TRY(connection.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT"));
  Result<Rows> rows = connection.query(
      fmt::format("SELECT LOCATE('{}', trx_query) > 0, trx_is_read_only, trx_mysql_thread_id, trx_started, trx_id "
                  "FROM information_schema.INNODB_TRX",
                  token));
  TG_TRY(connection.execute("COMMIT"));
  OpenTransactions open;
  bool is_fresh = false;
  for (const Row& row : TG_TRY(std::move(rows))) {
    is_fresh = is_fresh || row[0] == "1";
    if (row[1] == "1") continue;
    // A transaction's id changes with its first write, and one that XA has prepared leaves its connection.
    if (row[2] == "0") {
      open.prepared.push_back("prepared transaction " + row[4].value_or(""));
    } else {
      open.running.push_back(fmt::format("connection {}, since {}", row[2].value_or(""), row[3].value_or("")));
    }
  }
  return is_fresh ? std::optional(open) : std::nullopt;
}

class Probe final : public CursorProbe {
 public:
  Probe(Connection& connection, TransactionLister& lister, CursorKind kind, const Selection& selection)
      : connection_(connection),
        lister_(lister),
        kind_(kind),
        column_(selection.quoted(selection.cursor().output.name)),
        table_(selection.relation().sql_name),
        witnessed_(selection.cursor_is_unique() ? selection.quoted_columns() : Names()) {}

  bool is_blind() const { return is_blind_; }

  Result<SourceClock> clock() override { return read_clock(connection_); }

  // Passes over the dates with a zero in them, and those that no calendar has.
  Result<std::optional<int64_t>> greatest(std::optional<int64_t> at_most) override {
    if (!at_most) return first_value(fmt::format("SELECT MAX({}) FROM {}", column_, table_));
    return first_value(
        fmt::format("SELECT {0} FROM {1} WHERE {0} <= {2} AND DAYOFMONTH({0}) BETWEEN 1 AND DAYOFMONTH(LAST_DAY({0})) "
                    "ORDER BY {0} DESC LIMIT 1",
                    column_, table_, cursor_literal(kind_, *at_most)));
  }

  Names witnessed_columns() const override { return witnessed_; }

  Result<std::optional<int64_t>> least() override {
    return first_value(fmt::format("SELECT MIN({}) FROM {}", column_, table_));
  }

  Result<Names> row_at(int64_t id) override {
    Names hashes;
    for (const std::string& column : witnessed_) hashes.push_back(fmt::format("CRC32(CAST({} AS BINARY))", column));
    const std::string sql = fmt::format("SELECT {} FROM {} WHERE {} = {}", join(hashes, ", "), table_, column_, id);
    Names values;
    for (const Row& row : TG_TRY(connection_.query(sql))) {
      for (const auto& value : row) values.push_back(value.value_or(""));
    }
    return values;
  }

  Result<OpenTransactions> open_transactions() override {
    const auto open = TG_TRY(lister_.list(connection_));
    is_blind_ = !open;
    return open.value_or(OpenTransactions());
  }

 private:
  Result<std::optional<int64_t>> first_value(const std::string& sql) {
    const Rows rows = TG_TRY(connection_.query(sql));
    if (rows.empty() || !rows[0][0]) return std::nullopt;
    return within("its cursor", parse_cursor(kind_, *rows[0][0]));
  }

  Connection& connection_;
  TransactionLister& lister_;
  CursorKind kind_;
  std::string column_;
  std::string table_;
  Names witnessed_;
  bool is_blind_ = false;
};

}  // namespace

std::optional<CursorKind> cursor_kind(const ColumnType& type) {
  switch (type.kind) {
    case Kind::integer: return CursorKind::id;
    case Kind::decimal: return type.scale == 0 ? std::optional(CursorKind::id) : std::nullopt;
    case Kind::date: return CursorKind::date;
    case Kind::datetime: return CursorKind::timestamp;
    case Kind::timestamp: return CursorKind::timestamptz;
    default: return std::nullopt;
  }
}

std::string cursor_literal(CursorKind kind, int64_t value) {
  if (kind == CursorKind::id) return std::to_string(value);
  return quoted_text(kind == CursorKind::date ? format_date(value) : format_timestamp(value, ' '));
}

Result<SourceClock> read_clock(Connection& connection) {
  const Row row =
      TG_TRY(connection.one_row("SELECT NOW(6), CONVERT_TZ(NOW(6), '+00:00', @@global.time_zone), "
                                "IF(@@global.time_zone = 'SYSTEM', @@system_time_zone, @@global.time_zone)"));
  const std::string zone = row[2].value_or("");
  // An offset never goes back. An abbreviation such as "EST" may also be the name of a zone that never does.
  const bool is_fixed = zone == "UTC" || (zone.size() == 6 && zone[3] == ':');
  return SourceClock{.instant = TG_TRY(parse_cursor(CursorKind::timestamp, row[0].value_or(""))),
                     .wall = TG_TRY(parse_cursor(CursorKind::timestamp, row[1].value_or(""))),
                     .zone = is_fixed             ? "UTC"
                             : zone.contains('/') ? zone
                                                  : "the server's"};
}

std::string has_no_value(const std::string& column, CursorKind kind) {
  return fmt::format(fmt::runtime(kind == CursorKind::id ? "{0} IS NULL" : "{0} IS NULL OR {0} = '0000-00-00'"),
                     column);
}

Result<std::optional<OpenTransactions>> TransactionLister::list(Connection& connection) {
  const Micros called_at = steady_now();
  const std::scoped_lock lock(mutex_);
  if (asked_at_ > called_at) return open_;
  constexpr int most_attempts = 12;
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    // At random, so that two readers do not keep the cache stale for each other.
    const Micros rest = cache_rest + (attempt < 2 ? 0 : random_id() % (attempt * cache_rest));
    if (const Micros left = answered_at_ + rest - steady_now(); left > 0) TG_TRY(pause_for(left));
    const Micros asked_at = steady_now();
    auto open = read_cache(connection);
    if (!open && open.error().kind == ErrorKind::denied) return std::nullopt;
    answered_at_ = steady_now();
    if (!open && open.error().kind == ErrorKind::conflict && attempt + 1 < most_attempts) continue;
    if (!TG_TRY(open)) continue;
    asked_at_ = asked_at;
    return open_ = **open;
  }
  return fail("the server's list of open transactions stays out of date, so rows that commit late could be missed",
              "something reads information_schema.INNODB_TRX more than ten times a second: have it do so less often");
}

Result<CursorStep> step_mysql_cursor(Connection& connection, TransactionLister& lister, const PlanRequest& request,
                                     const MysqlTable& table, const Selection& selection) {
  const size_t index = selection.cursor().index;
  const auto kind = cursor_kind(table.types[index]);
  if (!kind) return unfit_cursor(request.table, table.relation.columns[index].declared);
  Probe probe(connection, lister, *kind, selection);
  CursorStep step = TG_TRY(step_cursor(request, *kind, probe));
  if (probe.is_blind()) {
    step.warnings.push_back(
        fmt::format("this user cannot see open transactions, so only `lookback` guards against rows that commit late. "
                    "To mend that: GRANT PROCESS ON *.* TO {}",
                    connection.account()));
  } else if (TG_TRY(connection.one_row("SELECT @@global.read_only + 0 > 0"))[0] == "1") {
    step.warnings.emplace_back(
        "the source is read-only, as replicas are, where the primary's open transactions cannot be seen: only "
        "`lookback` guards against rows that commit late");
  }
  return step;
}

std::string changed_rows(const CursorStep& step, const MysqlTable& table, const Selection& selection) {
  if (!step.from) return "";
  const SourceColumn& cursor = table.relation.columns[selection.cursor().index];
  const std::string column = selection.quoted(cursor.name);
  std::string range = fmt::format("{} >= {}", column, cursor_literal(step.next.kind, *step.from));
  if (!cursor.not_null) range += fmt::format(" OR {} IS NULL", column);
  // The zero date is NULL in the lake, and is looked at again as NULL is.
  if (step.next.kind != CursorKind::id) range += fmt::format(" OR {} = '0000-00-00'", column);
  return range;
}

Result<std::string> window_rows(Connection& connection, const PlanRequest& request, const MysqlTable& table,
                                const Selection& selection, Plan& plan) {
  const SelectedColumn& column = selection.cursor();
  const CursorKind kind = cursor_kind(table.types[column.index]).value_or(CursorKind::id);
  const std::string sql = selection.quoted(column.output.name);
  const WindowKey key{kind, sql, [&](int64_t value) { return cursor_literal(kind, value); }, has_no_value(sql, kind),
                      [&](Micros instant) -> Result<Micros> {
                        const Row row = TG_TRY(connection.one_row(fmt::format(
                            "SELECT CONVERT_TZ({}, '+00:00', @@global.time_zone)", cursor_literal(kind, instant))));
                        return parse_cursor(CursorKind::timestamp, row[0].value_or(""));
                      }};
  const auto has_rows = [&](const std::string& query) -> Result<bool> {
    return !TG_TRY(connection.query(query)).empty();
  };
  return plan_window(request, selection, key, has_rows, plan);
}

}  // namespace tidegate::mysql
