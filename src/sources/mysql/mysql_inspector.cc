#include <fmt/format.h>

#include <algorithm>

#include "sources/inspector.h"
#include "sources/mysql/mysql_cursor.h"
#include "sources/mysql/mysql_source.h"
#include "sources/mysql/server_log.h"

namespace tidegate::mysql {
namespace {

constexpr int64_t short_retention_seconds = int64_t{3} * 86'400;

class MysqlInspector final : public Inspector {
 public:
  MysqlInspector(Address address, Session session) : address_(std::move(address)), session_(std::move(session)) {}

  std::string database() override { return address_.database; }
  std::string account() override { return session_->account(); }

  Result<std::vector<TableSign>> survey() override {
    std::vector<TableSign> signs;
    std::map<std::pair<std::string, std::string>, size_t> places;
    Names schemas;
    for (const TableName& name : TG_TRY(list_tables(*session_, address_))) {
      const std::string schema = name.schema.empty() ? address_.database : name.schema;
      places[{schema, name.table}] = signs.size();
      signs.push_back({.name = name, .sql_name = quoted_name(schema) + "." + quoted_name(name.table)});
      if (!std::ranges::contains(schemas, quoted_text(schema))) schemas.push_back(quoted_text(schema));
    }
    // Each row starts with a schema and a table.
    const auto for_each_row = [&](const std::string& sql,
                                  const std::function<void(TableSign&, const Row&)>& take) -> Result<void> {
      for (const Row& row :
           signs.empty() ? Rows() : TG_TRY(session_->query(fmt::format(fmt::runtime(sql), join(schemas, ", "))))) {
        if (const auto place = places.find({row[0].value_or(""), row[1].value_or("")}); place != places.end())
          take(signs[place->second], row);
      }
      return {};
    };
    TG_TRY(
        for_each_row("SELECT TABLE_SCHEMA, TABLE_NAME, CREATE_TIME, TABLE_ROWS FROM information_schema.TABLES WHERE "
                     "TABLE_SCHEMA IN ({})",
                     [](TableSign& sign, const Row& row) {
                       sign.version = row[2].value_or("");
                       sign.rows = number_in(row[3]);
                     }));
    TG_TRY(for_each_row(
        "SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, COLUMN_KEY FROM information_schema.COLUMNS WHERE "
        "TABLE_SCHEMA "
        "IN ({}) ORDER BY ORDINAL_POSITION",
        [](TableSign& sign, const Row& row) {
          sign.version = digest(sign.version + row[2].value_or("") + row[3].value_or("") + row[4].value_or(""));
          // A FLOAT's own text has only six digits.
          const std::string bytes = fmt::format("CAST(t.{}{} AS BINARY)", quoted_name(row[2].value_or("")),
                                                row[3].value_or("").starts_with("float") ? " + 0e0" : "");
          sign.checksum += fmt::format(", IFNULL(IF(LENGTH({0}) < 28, HEX({0}), SHA2({0}, 224)), '-')", bytes);
        }));
    for (TableSign& sign : signs)
      sign.checksum =
          fmt::format("SUM(CAST(CONV(LEFT(SHA2(CONCAT_WS(','{}), 224), 15), 16, 10) AS UNSIGNED))", sign.checksum);
    const Result<void> counted = for_each_row(
        "SELECT OBJECT_SCHEMA, OBJECT_NAME, COUNT_INSERT, COUNT_UPDATE, COUNT_DELETE FROM "
        "performance_schema.table_io_waits_summary_by_table WHERE OBJECT_SCHEMA IN ({})",
        [](TableSign& sign, const Row& row) {
          sign.counts = {number_in(row[2]), number_in(row[3]), number_in(row[4])};
        });
    // A user who may not see the counters has none.
    if (!counted && counted.error().kind != ErrorKind::denied) TG_TRY(counted);
    return signs;
  }

  Result<TableFacts> describe(const TableSpec& spec) override {
    const MysqlTable table = TG_TRY(mysql::describe(*session_, address_, charsets_, spec));
    TableFacts facts{.relation = table.relation, .is_view = table.kind == "VIEW"};
    const std::string schema = quoted_text(table.name.schema);
    const std::string name = quoted_text(table.name.table);
    const Rows indexed =
        TG_TRY(session_->query(fmt::format("SELECT COLUMN_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = "
                                           "{} AND TABLE_NAME = {} AND SEQ_IN_INDEX = 1",
                                           schema, name)));
    std::string triggers;
    for (const Row& row :
         TG_TRY(session_->query(fmt::format("SELECT ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE "
                                            "EVENT_OBJECT_SCHEMA = {} AND EVENT_OBJECT_TABLE = {} "
                                            "AND EVENT_MANIPULATION = 'UPDATE' AND ACTION_TIMING = 'BEFORE'",
                                            schema, name))))
      triggers += lower(row[0].value_or(""));
    for (const Row& row :
         TG_TRY(session_->query(fmt::format("SELECT COLUMN_NAME, EXTRA FROM information_schema.COLUMNS WHERE "
                                            "TABLE_SCHEMA = {} AND TABLE_NAME = {} ORDER BY ORDINAL_POSITION",
                                            schema, name)))) {
      const std::string extra = lower(row[1].value_or(""));
      facts.columns.push_back(
          {.kind = cursor_kind(table.types.at(facts.columns.size())),
           .is_indexed = std::ranges::contains(indexed, Row{row[0]}),
           .is_stamped = extra.contains("on update") || assigns(triggers, "new.", row[0].value_or("")),
           .is_stamped_always = extra.contains("on update"),
           .rises = extra.contains("auto_increment")});
    }
    return facts;
  }

  Result<Names> ask(const std::string& sql) override { return first_row_of(TG_TRY(session_->query(sql))); }

  Result<SourceClock> clock() override { return read_clock(*session_); }
  std::string literal(CursorKind kind, int64_t value) const override { return cursor_literal(kind, value); }

  std::string has_no_value(const std::string& column, CursorKind kind) const override {
    return mysql::has_no_value(column, kind);
  }

  // A strict session refuses to spell a zero date.
  std::string for_users(const std::string& sql) const override {
    constexpr std::string_view zero = "= '0000-00-00'";
    return sql.ends_with(zero) ? sql.substr(0, sql.size() - zero.size()) + "+ 0 = 0" : sql;
  }

  // The session is in UTC.
  Result<int64_t> parse(CursorKind kind, const std::string& answer) const override {
    return parse_cursor(kind == CursorKind::timestamptz ? CursorKind::timestamp : kind, answer);
  }

  std::string sql_to_grant(const TableName& table) override {
    return fmt::format("GRANT SELECT ON {}.{} TO {};", quoted_name(table.schema.empty() ? database() : table.schema),
                       quoted_name(table.table), account());
  }

  std::string sql_to_stamp(const TableFacts& table, const std::string& column) const override {
    return fmt::format("CREATE TRIGGER {} BEFORE UPDATE ON {} FOR EACH ROW SET NEW.{} = NOW(6);",
                       quoted_name("stamp_" + digest(table.relation.sql_name + column)), table.relation.sql_name,
                       quoted_name(column));
  }

  Result<void> check_log() override {
    TG_TRY(mysql::check_log(*session_, TG_TRY(log_settings(*session_))));
    return log_end(*session_).transform([](const LogEnd&) {});
  }

  Result<std::vector<ServerFinding>> log_findings() override {
    auto values = TG_TRY(session_->show("GLOBAL VARIABLES", {"binlog_expire_logs_seconds", "expire_logs_days"}));
    const bool counts_days = !values.contains("binlog_expire_logs_seconds");  // MariaDB before 10.6.
    const int64_t seconds =
        counts_days ? number_in(values["expire_logs_days"]) * 86'400 : number_in(values["binlog_expire_logs_seconds"]);
    if (seconds == 0 || seconds >= short_retention_seconds) return {};
    return std::vector<ServerFinding>{
        {false,
         fmt::format("the binary log is kept for only {}, after which a table that lags must be loaded again",
                     format_duration(seconds * one_second)),
         set_statement(*session_, counts_days ? "expire_logs_days = 7" : "binlog_expire_logs_seconds = 604800")}};
  }

 private:
  Address address_;
  Session session_;
  Charsets charsets_;
};

}  // namespace
}  // namespace tidegate::mysql

namespace tidegate {

Result<std::unique_ptr<Inspector>> inspect_mysql(const SourceSpec& spec) {
  const mysql::Address address = TG_TRY(mysql::Address::from_spec(spec));
  return std::make_unique<mysql::MysqlInspector>(address, TG_TRY(mysql::Connection::open(address)));
}

}  // namespace tidegate
