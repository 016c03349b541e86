#include "advice/evidence.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/zone.h"

namespace tidegate {
namespace {

constexpr int64_t sampled_rows = 50'000;
constexpr Micros clock_margin = 5 * one_minute;

// The first whose name is one of `stems`, with or without the usual words before and after it.
std::string column_named(const TableFacts& table, const Names& stems) {
  static const Names befores{"", "last", "date", "datelast", "time", "row", "record", "gmt", "sys", "system"};
  static const Names afters{"at",        "",         "on", "time", "date",  "ts",
                            "timestamp", "datetime", "dt", "utc",  "atutc", "stamp"};
  std::map<std::string, std::string> by_letters;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const SourceColumn& column = table.relation.columns[i];
    std::string letters = lower(column.name);
    std::erase_if(letters, [](unsigned char c) { return std::isalnum(c) == 0; });
    if (table.columns[i].kind) by_letters.emplace(letters, column.name);
  }
  for (const std::string& stem : stems) {
    for (const std::string& before : befores) {
      for (const std::string& after : afters) {
        const auto found = by_letters.find(fmt::format("{}{}{}", before, stem, after));
        // A number called `updated` is more often a flag.
        const bool says_time =
            found != by_letters.end() && (table.column(found->second)->kind != CursorKind::id || !after.empty());
        if (says_time) return found->second;
      }
    }
  }
  return "";
}

std::string created_column(const TableFacts& table) {
  return column_named(table, {"created", "create", "creation", "inserted", "ctime"});
}

int64_t number(const std::string& text) { return parse_integer(text).value_or(0); }

}  // namespace

std::string updated_column(const TableFacts& table) {
  std::string name = column_named(table, {"updated", "modified", "update", "modify", "modification", "changed",
                                          "change", "mod", "write", "edited", "mtime"});
  // ON UPDATE makes any name do.
  for (size_t i = 0; i < table.columns.size() && name.empty(); ++i) {
    if (table.columns[i].is_stamped_always) name = table.relation.columns[i].name;
  }
  return name;
}

Result<int64_t> count_rows(Inspector& source, const TableFacts& table, int64_t most) {
  return number(TG_TRY(source.ask(fmt::format("SELECT count(*) FROM (SELECT 1 AS one FROM {} LIMIT {}) AS some_rows",
                                              table.relation.sql_name, most)))[0]);
}

Result<CursorSample> sample_cursor(Inspector& source, const TableFacts& table, const std::string& cursor,
                                   const std::string& timezone) {
  const ColumnFacts& facts = *table.column(cursor);
  const CursorKind kind = *facts.kind;
  const std::string value = source.comparable(table.quoted(cursor), kind);
  CursorSample sample{.is_null = source.has_no_value(value, kind), .is_future = "1 = 0", .is_before_created = "1 = 0"};
  std::string is_after_created = "1 = 0";
  if (kind != CursorKind::id) {
    const SourceClock clock = TG_TRY(source.clock());
    const Micros wall = timezone.empty() ? clock.wall : wall_clock(timezone, clock.instant);
    const int64_t limit = kind == CursorKind::date
                              ? day_of(wall) + 1
                              : (kind == CursorKind::timestamp ? wall : clock.instant) + clock_margin;
    if (!timezone.empty() && kind != CursorKind::timestamptz)
      sample.now = enclose(format_cursor(kind, kind == CursorKind::date ? day_of(wall) : wall), '\'');
    sample.is_future = fmt::format("{} > {}", value, source.literal(kind, limit));
  }
  if (const std::string created = created_column(table); !created.empty() && created != cursor &&
                                                         (kind != CursorKind::id || cursor == updated_column(table)) &&
                                                         table.column(created)->kind == kind) {
    // An application may take the two from its clock in either order.
    const std::string made = source.comparable(table.quoted(sample.created = created), kind);
    const bool has_seconds = kind == CursorKind::timestamp || kind == CursorKind::timestamptz;
    sample.is_before_created = fmt::format("{} < {}", value, has_seconds ? source.a_second_before(made) : made);
    is_after_created = fmt::format("{} > {}", value, made);
  }

  const Names& key = table.relation.default_key;
  Names orders{""};
  if (key.size() == 1 && table.column(key[0])->kind)
    orders = {" ORDER BY " + table.quoted(key[0]), " ORDER BY " + table.quoted(key[0]) + " DESC"};
  const std::string columns =
      table.quoted(cursor) + (sample.created.empty() ? "" : ", " + table.quoted(sample.created));
  for (const std::string& order : orders) {
    const auto counted_if = [](const std::string& condition) {
      return fmt::format("count(CASE WHEN {} THEN 1 END)", condition);
    };
    const Names row = TG_TRY(source.ask(fmt::format(
        "SELECT count(*), {8}, {1}, {2}, {3}, min({0}), max({0}) FROM (SELECT {4} FROM "
        "{5}{6} LIMIT {7}) AS some_rows",
        value, counted_if(sample.is_future), counted_if(sample.is_before_created), counted_if(is_after_created),
        columns, table.relation.sql_name, order, sampled_rows, counted_if(sample.is_null))));
    sample.rows += number(row[0]);
    sample.nulls += number(row[1]);
    sample.future += number(row[2]);
    sample.before_created += number(row[3]);
    sample.after_created += number(row[4]);
    sample.varies = sample.varies || row[5] != row[6];
    sample.is_whole = number(row[0]) < sampled_rows;
    if (sample.is_whole) return sample;
  }
  // An index finds these anywhere at once.
  for (const auto& [count, condition] :
       {std::pair{&sample.nulls, sample.is_null}, {&sample.future, sample.is_future}}) {
    if (*count == 0 && facts.is_indexed && value == table.quoted(cursor))
      *count = std::ssize(
          TG_TRY(source.ask(fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 1", table.relation.sql_name, condition))));
  }
  return sample;
}

bool looks_unmaintained(const CursorSample& sample, const ColumnFacts& cursor, const TableSign& sign) {
  if (cursor.is_stamped || !sign.counts || sign.counts->updates == 0) return false;
  const bool should_show = sample.is_whole || sign.counts->updates >= sign.rows / 100;
  return should_show &&
         (sample.created.empty() ? !sample.varies && sample.rows > sign.counts->updates : sample.after_created == 0);
}

}  // namespace tidegate
