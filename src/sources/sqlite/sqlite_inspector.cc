#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "sources/inspector.h"
#include "sources/parse_value.h"
#include "sources/sqlite/catalog.h"
#include "sources/sqlite/column_types.h"
#include "sources/sqlite/sqlite_source.h"

namespace tidegate::sqlite {
namespace {

constexpr const char* indexed_sql =
    "SELECT c.name FROM pragma_index_list(?1) i, pragma_index_info(i.name) c WHERE c.seqno = 0 AND NOT i.partial";
constexpr const char* triggers_sql =
    "SELECT sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE";

class SqliteInspector final : public Inspector {
 public:
  SqliteInspector(std::string path, Database database) : path_(std::move(path)), database_(std::move(database)) {}

  std::string database() override { return std::filesystem::path(path_).stem(); }
  std::string account() override { return ""; }

  // It counts no writes.
  Result<std::vector<TableSign>> survey() override {
    std::vector<TableSign> signs;
    for (const TableName& name : TG_TRY(list_tables(database_))) {
      const auto definition =
          TG_TRY(database_.query("SELECT group_concat(sql) FROM sqlite_schema WHERE tbl_name = ?1", {name.table}));
      signs.push_back({.name = name, .version = digest(definition[0][0])});
    }
    return signs;
  }

  Result<TableFacts> describe(const TableSpec& spec) override {
    const SqliteTable table = TG_TRY(sqlite::describe(database_, spec));
    const Relation& relation = table.relation;
    const Names name{spec.name.table};
    const auto indexed = TG_TRY(database_.query(indexed_sql, name));
    const auto triggers = TG_TRY(database_.query(triggers_sql, name));
    const auto views =
        TG_TRY(database_.query("SELECT 1 FROM sqlite_schema WHERE type = 'view' AND name = ?1 COLLATE NOCASE", name));
    TableFacts facts{.relation = relation, .is_view = !views.empty()};
    for (const SourceColumn& column : relation.columns) {
      const auto sets_it = [&](const Names& trigger) {
        const std::string sql = lower(trigger[0]);
        return sql.substr(0, sql.find("begin")).contains("update") &&
               (assigns(sql, "set", column.name) || assigns(sql, ",", column.name));
      };
      const bool is_key = relation.default_key == Names{column.name};
      facts.columns.push_back({.kind = TG_TRY(kind_of(facts, column)),
                               .is_indexed = is_key || std::ranges::contains(indexed, Names{column.name}),
                               .is_stamped = std::ranges::any_of(triggers, sets_it),
                               .rises = is_key && lower(column.declared) == "integer" && table.reused_id.empty()});
    }
    return facts;
  }

  Result<Names> ask(const std::string& sql) override {
    const std::vector<Names> rows = TG_TRY(database_.query(sql));
    return rows.empty() ? Names() : rows[0];
  }

  // CURRENT_TIMESTAMP is in UTC.
  Result<SourceClock> clock() override {
    const Micros instant = now();
    return SourceClock{instant, instant, "UTC"};
  }

  std::string comparable(const std::string& column, CursorKind kind) const override {
    return kind == CursorKind::id ? column : fmt::format("tidegate_time({})", column);
  }

  std::string literal(CursorKind kind, int64_t value) const override {
    return std::to_string(kind == CursorKind::date ? value * one_day : value);
  }
  std::string a_second_before(const std::string& time) const override {
    return fmt::format("{} - {}", time, one_second);
  }

  Result<int64_t> parse(CursorKind kind, const std::string& answer) const override {
    const int64_t value = TG_TRY(parse_cursor(CursorKind::id, answer));
    return kind == CursorKind::date ? day_of(value) : value;
  }

  std::string for_users(const std::string& sql) const override {
    constexpr std::string_view ours = "tidegate_time(";
    std::string plain = sql;
    for (size_t at = 0; (at = plain.find(ours, at)) != std::string::npos;)
      plain.replace(at, ours.size(), "1000000 * strftime('%s', ");
    return plain;
  }

  std::string sql_to_stamp(const TableFacts& table, const std::string& column) const override {
    Names same;
    for (const std::string& name : table.relation.default_key)
      same.push_back(fmt::format("{0} IS NEW.{0}", table.quoted(name)));
    return fmt::format(
        "CREATE TRIGGER {0} AFTER UPDATE ON {1} BEGIN UPDATE {1} SET {2} = strftime('%Y-%m-%d %H:%M:%f') WHERE {3}; "
        "END;",
        table.quoted("stamp_" + digest(table.relation.sql_name + column)), table.relation.sql_name,
        table.quoted(column), same.empty() ? "rowid = NEW.rowid" : join(same, " AND "));
  }

  Result<void> check_log() override { return fail("SQLite has no change log", "use `incremental` or `full`"); }

 private:
  // A declared type is only a promise, so the first values decide.
  Result<std::optional<CursorKind>> kind_of(const TableFacts& table, const SourceColumn& column) {
    const std::vector<Names> values = TG_TRY(database_.query(fmt::format(
        "SELECT typeof(v), substr(v, 1, 64) FROM (SELECT {} AS v FROM {} LIMIT 10000) WHERE v IS NOT NULL LIMIT 100",
        table.quoted(column.name), table.relation.sql_name)));
    const Type declared = declared_type(column.declared);
    if (values.empty() && (!declared || !arrow::is_temporal(declared->id())))
      return declared && arrow::is_integer(declared->id()) ? std::optional(CursorKind::id) : std::nullopt;
    const auto is_integer = [](const Names& value) { return value[0] == "integer"; };
    const auto is_time = [](const Names& value) {
      return is_zero_date(value[1]) || parse_timestamp(value[1]).has_value();
    };
    if (!values.empty() && std::ranges::all_of(values, is_integer)) return CursorKind::id;
    if (!std::ranges::all_of(values, is_time)) return std::nullopt;
    return declared && declared->id() == arrow::Type::DATE32 ? CursorKind::date : CursorKind::timestamp;
  }

  std::string path_;
  Database database_;
};

}  // namespace
}  // namespace tidegate::sqlite

namespace tidegate {

Result<std::unique_ptr<Inspector>> inspect_sqlite(const SourceSpec& spec) {
  const std::string path = sqlite_path(spec);
  return std::make_unique<sqlite::SqliteInspector>(path, TG_TRY(sqlite::Database::open(path)));
}

}  // namespace tidegate
