#include "sources/mysql/key_ranges.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/decimal.h"

namespace tidegate::mysql {
namespace {

constexpr int64_t least_task_rows = 10'000;
constexpr int64_t least_task_bytes = int64_t{4} << 20;
constexpr int64_t most_task_bytes = int64_t{256} << 20;

std::optional<Int128> whole_number(const std::optional<std::string>& text) {
  const auto number = ExactNumber::parse(text.value_or(""));
  return number ? number->unscaled(max_decimal_digits, 0) : std::nullopt;
}

Result<Names> even_bounds(Connection& connection, const MysqlTable& table, const std::string& column, int64_t count) {
  const Row ends =
      TG_TRY(connection.one_row(fmt::format("SELECT MIN({0}), MAX({0}) FROM {1}", column, table.relation.sql_name)));
  const auto least = whole_number(ends[0]);
  const auto greatest = whole_number(ends[1]);
  Names bounds;
  for (int64_t i = 1; least && greatest && i < count; ++i) {
    const std::string bound = fmt::to_string(*least + (*greatest - *least + 1) * i / count);
    if (bounds.empty() || bounds.back() != bound) bounds.push_back(bound);
  }
  return bounds;
}

// Only the server knows the order of other keys, so it steps through them. Each bound lies above the one before.
Result<Names> stepped_bounds(Connection& connection, const MysqlTable& table, const std::string& column,
                             int64_t count) {
  const ColumnType& type = table.types[*table.leading_column];
  Names bounds;
  while (std::ssize(bounds) + 1 < count) {
    const Rows found = TG_TRY(connection.query(
        fmt::format("SELECT {0} FROM {1}{2} ORDER BY {0} LIMIT 1 OFFSET {3}", column, table.relation.sql_name,
                    bounds.empty() ? "" : fmt::format(" WHERE {} > {}", column, bounds.back()), table.rows / count)));
    if (found.empty()) break;
    const std::string value = found[0][0].value_or("");
    bounds.push_back(type.kind == Kind::text     ? fmt::format("_{} x'{}'", type.charset_name, to_hex(value))
                     : type.kind == Kind::binary ? fmt::format("x'{}'", to_hex(value))
                                                 : quoted_text(value));
  }
  return bounds;
}

}  // namespace

Result<Names> key_ranges(Connection& connection, const MysqlTable& table, int threads) {
  const int64_t worth = std::max(table.rows / least_task_rows, table.bytes / least_task_bytes);
  if (threads < 2 || worth < 2 || !table.leading_column || !table.has_snapshots()) return Names{""};
  const std::string column = quoted_name(table.relation.columns[*table.leading_column].name);
  Names bounds;
  switch (table.types[*table.leading_column].kind) {
    case Kind::integer: {
      // Ids have gaps, so a large table gets more ranges than threads, which evens out their shares.
      const int64_t rounds = table.bytes / (most_task_bytes * threads) + 1;
      bounds = TG_TRY(even_bounds(connection, table, column, std::min(worth, rounds * threads)));
      break;
    }
    case Kind::text:
    case Kind::binary:
    case Kind::uuid:
    case Kind::date:
    case Kind::datetime:
    case Kind::timestamp:
      bounds = TG_TRY(stepped_bounds(connection, table, column, std::min<int64_t>(worth, threads)));
      break;
    default: break;
  }
  Names ranges;
  for (size_t i = 0; i <= bounds.size(); ++i) {
    ranges.push_back(all_of({i > 0 ? fmt::format("{} >= {}", column, bounds[i - 1]) : "",
                             i < bounds.size() ? fmt::format("{} < {}", column, bounds[i]) : ""}));
  }
  return ranges;
}

}  // namespace tidegate::mysql
