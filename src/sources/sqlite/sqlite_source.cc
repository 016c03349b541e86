#include "sources/sqlite/sqlite_source.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "sources/cursor.h"
#include "sources/sqlite/catalog.h"
#include "sources/sqlite/column_types.h"
#include "sources/window_plan.h"

namespace tidegate::sqlite {
namespace {

std::optional<CursorKind> cursor_kind(const Selection& selection) {
  const arrow::DataType& type = *selection.cursor().output.type;
  const Type declared = declared_type(selection.relation().columns[selection.cursor().index].declared);
  if (arrow::is_integer(type.id()) || (declared && arrow::is_integer(declared->id()))) return CursorKind::id;
  if (type.id() == arrow::Type::DATE32) return CursorKind::date;
  if (type.Equals(timestamptz_type())) return CursorKind::timestamptz;
  if (type.id() == arrow::Type::TIMESTAMP || type.id() == arrow::Type::STRING) return CursorKind::timestamp;
  return std::nullopt;
}

// See SelectedColumn::meaning. One time has many spellings, and a column with no type tells 7 from '7'.
std::string meaning_of(const SelectedColumn& column, const SourceColumn& source) {
  const arrow::Type::type id = column.output.type->id();
  if (id == arrow::Type::TIMESTAMP || id == arrow::Type::DATE32) {
    return fmt::format("tidegate_time({})", column.expression);
  }
  if (id == arrow::Type::STRING && trim(source.declared).empty()) {
    return fmt::format("CAST({} AS TEXT)", column.expression);
  }
  return "";
}

// A condition for Unix times in seconds, or a thousandth, millionth or billionth of one, that are not in the future.
std::string is_past(const std::string& value) {
  const int64_t seconds = now() / one_second + 1;
  std::string past = fmt::format("{} < {}", value, seconds);
  for (const int64_t unit : {1'000, 1'000'000, 1'000'000'000}) {
    past += fmt::format(" OR {} BETWEEN {} AND {}", value, 100'000'000 * unit, seconds * unit);
  }
  return past;
}

// Times are text, spelled in ways that do not sort alike, so they are compared by what they mean.
class Probe final : public CursorProbe {
 public:
  Probe(Database& database, const Selection& selection, CursorKind kind)
      : database_(database),
        table_(selection.relation().sql_name),
        unit_(kind == CursorKind::date ? one_day : 1),
        value_(selection.cursor().expression) {
    for (const std::string& name : selection.cursor_is_unique() ? selection.quoted_columns() : Names()) {
      witnessed_.push_back(fmt::format("quote({})", name));
    }
    const SourceColumn& column = selection.relation().columns[selection.cursor().index];
    may_be_null_ = !column.not_null || kind != CursorKind::id;
    const Type declared = declared_type(column.declared);
    is_unix_time_ = kind == CursorKind::id && declared && arrow::is_temporal(declared->id());
    if (kind != CursorKind::id) {
      value_ = fmt::format("tidegate_time({})", value_);
    } else if (declared && declared->id() == arrow::Type::STRING) {
      value_ = fmt::format("CAST({} AS INTEGER)", value_);  // Digits kept as text would sort as text.
      witnessed_.clear();
    }
  }

  // CURRENT_TIMESTAMP is in UTC.
  Result<SourceClock> clock() override {
    const Micros instant = now();
    return SourceClock{.instant = instant, .wall = instant, .zone = "UTC"};
  }

  Result<std::optional<int64_t>> greatest(std::optional<int64_t> at_most) override {
    std::string limit = at_most ? fmt::format(" WHERE {} < {}", value_, (*at_most + 1) * unit_) : "";
    if (is_unix_time_) limit = " WHERE " + is_past(value_);
    const std::string text =
        TG_TRY(database_.query(fmt::format("SELECT max({}) FROM {}{}", value_, table_, limit)))[0][0];
    if (text.empty()) return std::nullopt;
    const int64_t value = TG_TRY(within("its cursor", parse_cursor(CursorKind::id, text)));
    return unit_ == one_day ? day_of(value) : value;
  }

  // There is one writer at a time, so values that are chosen in a transaction commit in order.
  Result<OpenTransactions> open_transactions() override { return OpenTransactions{}; }

  Names witnessed_columns() const override { return is_unix_time_ ? Names() : witnessed_; }

  Result<std::optional<int64_t>> least() override {
    return parse_integer(TG_TRY(database_.query(fmt::format("SELECT min({}) FROM {}", value_, table_)))[0][0]);
  }

  Result<Names> row_at(int64_t id) override {
    const auto rows = TG_TRY(
        database_.query(fmt::format("SELECT {} FROM {} WHERE {} = {}", join(witnessed_, ", "), table_, value_, id)));
    return rows.empty() ? Names() : rows[0];
  }

  std::string rows_from(int64_t from) const {
    return fmt::format("{} >= {}", value_, from * unit_) + (may_be_null_ ? fmt::format(" OR {} IS NULL", value_) : "");
  }

 private:
  Database& database_;
  std::string table_;
  int64_t unit_;
  std::string value_;
  Names witnessed_;
  bool may_be_null_ = true;
  bool is_unix_time_ = false;
};

Result<std::string> window_rows(Database& database, const PlanRequest& request, const Selection& selection,
                                Plan& plan) {
  const CursorKind kind = TG_TRY(window_kind(request.table, *selection.cursor().output.type));
  const std::string sql = fmt::format("tidegate_time({})", selection.cursor().expression);
  const WindowKey key{kind, sql,
                      [&](int64_t value) { return std::to_string(kind == CursorKind::date ? value * one_day : value); },
                      sql + " IS NULL", [](Micros instant) -> Result<Micros> { return instant; }};
  const auto has_rows = [&](const std::string& query) -> Result<bool> {
    return !TG_TRY(database.query(query)).empty();
  };
  return plan_window(request, selection, key, has_rows, plan);
}

// Holds nothing: the one task has a transaction of its own.
class CountingLease final : public Lease {
 public:
  CountingLease(Database database, std::string from_where)
      : database_(std::move(database)), from_where_(std::move(from_where)) {}

  Result<int64_t> expected_rows() override {
    return parse_integer(TG_TRY(database_.query("SELECT count(*)" + from_where_))[0][0]).value_or(0);
  }

  Result<void> release() override { return {}; }

 private:
  Database database_;
  std::string from_where_;
};

std::string name_row(const RowQuery& query, const Row& row) {
  Names parts;
  for (int i = 0; i < row.size(); ++i) {
    if (!std::ranges::contains(query.naming, query.columns[i].name)) continue;
    const Row::Class found = row.class_of(i);
    const std::string value = found == Row::Class::null ? "NULL" : row.text(i);
    const bool is_text = found == Row::Class::text || found == Row::Class::blob;
    parts.push_back(printable(query.columns[i].name) + "=" + (is_text ? quote(value) : value));
  }
  return join(parts, ", ");
}

Result<ReadStats> run_query(Database& database, const RowQuery& query, Sink& sink) {
  RowCollector rows(query, sink);
  TG_TRY(database.each_row(query.sql, {}, [&](const Row& row) -> Result<void> {
    int64_t bytes = 0;
    for (int i = 0; i < std::ssize(query.columns); ++i) {
      const Row::Class found = row.class_of(i);
      if (const Misfit misfit = append_value(rows.column(i), row, i, query.columns[i].retyped)) {
        return rows.refuse(i, name_row(query, row), row.text(i), misfit);
      }
      bytes += found == Row::Class::text || found == Row::Class::blob ? std::ssize(row.bytes(i)) : 8;
    }
    return rows.end_row(bytes);
  }));
  return rows.finish();
}

class SqliteSource final : public Source {
 public:
  explicit SqliteSource(std::string path) : path_(std::move(path)) {}

  Result<std::vector<TableName>> list_tables() override {
    Database database = TG_TRY(Database::open(path_));
    return sqlite::list_tables(database);
  }

  Result<Plan> plan(const PlanRequest& request) override {
    const TableSpec& spec = request.table;
    Database database = TG_TRY(Database::open(path_));
    const SqliteTable table = TG_TRY(describe(database, spec));
    Selection selection = TG_TRY(Selection::make(request, table.relation));
    TG_TRY(selection.check_where([&](const std::string& sql) { return database.query(sql).transform([](auto&&) {}); }));
    const Names warnings = TG_TRY(choose_types(database, request.columns.get(), selection));
    for (SelectedColumn& column : selection.columns()) {
      column.meaning = meaning_of(column, table.relation.columns[column.index]);
    }
    Plan plan = selection.start_plan();
    plan.warnings.insert(plan.warnings.end(), warnings.begin(), warnings.end());
    // A table that is made anew leaves no trace but the count of all changes to the schema.
    plan.shape.storage = plan.shape.definition = digest(TG_TRY(database.query("PRAGMA schema_version"))[0][0] + path_);

    std::string condition;
    if (spec.method == Method::incremental) {
      const auto kind = cursor_kind(selection);
      if (!kind) return unfit_cursor(spec, type_name(*selection.cursor().output.type));
      Probe probe(database, selection, *kind);
      const CursorStep step = TG_TRY(step_cursor(request, *kind, probe));
      step.describe(spec, plan);
      if (step.from) condition = selection.or_any_value(probe.rows_from(*step.from), request.backfill);
      if (request.position.is_null() && spec.cursor == table.reused_id) {
        plan.warnings.push_back(
            fmt::format("{} is not AUTOINCREMENT, so SQLite gives the ids of deleted newest rows to new ones, which "
                        "this cursor may "
                        "miss. If rows are ever deleted, set `lookback` or use a timestamp",
                        quote(spec.cursor)));
      }
    }
    if (request.window != nullptr) condition = TG_TRY(window_rows(database, request, selection, plan));
    Json queries = selection.row_queries(condition);
    selection.add_repeats_query(condition, queries);
    plan.tasks.push_back({.work = {{"queries", std::move(queries)}}});
    plan.lease = std::make_unique<CountingLease>(std::move(database), selection.from_where(condition));
    return plan;
  }

  Result<ReadStats> read(const Json& task, Sink& sink) override {
    Database database = TG_TRY(Database::open(path_));
    TG_TRY(database.query("BEGIN"));
    ReadStats stats;
    for (const Json& json : task.at("queries")) {
      const RowQuery query = TG_TRY(RowQuery::from_json(json));
      stats.add(TG_TRY(run_query(database, query, sink)));
    }
    return stats;
  }

 private:
  std::string path_;
};

}  // namespace
}  // namespace tidegate::sqlite

namespace tidegate {

std::string sqlite_path(const SourceSpec& spec) {
  return (std::filesystem::path(spec.folder) / spec.url.substr(spec.url.starts_with("sqlite://") ? 9 : 7))
      .lexically_normal();
}

Result<std::unique_ptr<Source>> open_sqlite(const SourceSpec& spec) {
  if (!spec.config.empty()) {
    return fail(ErrorKind::config,
                fmt::format("{}: unknown key {} in source.config", spec.config.begin()->second.origin,
                            quote(spec.config.begin()->first)),
                "a SQLite source needs only its url");
  }
  auto source = std::make_unique<sqlite::SqliteSource>(sqlite_path(spec));
  TG_TRY(within(spec.origin, source->list_tables()));
  return source;
}

}  // namespace tidegate
