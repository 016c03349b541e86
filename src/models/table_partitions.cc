#include "models/table_partitions.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/value_text.h"
#include "lake/values.h"
#include "sql/sql_text.h"
#include "sql/table_view.h"

namespace tidegate {
namespace {

using Id = arrow::Type;
using Range = Partition::Range;

constexpr size_t most_ranges = 16;

// A partition's value as JSON, from which it can be cast back exactly. {0} is the value.
constexpr std::string_view value_as_json =
    "CASE WHEN {0} IS NULL THEN 'null'"
    " WHEN typeof({0}) IN ('BOOLEAN', 'TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT', 'UTINYINT', 'USMALLINT', 'UINTEGER') "
    "THEN {0}::VARCHAR"
    " WHEN typeof({0}) IN ('FLOAT', 'DOUBLE') AND {0}::VARCHAR = '-0.0' THEN '\"0.0\"'"
    " WHEN cast_to_type({0}::VARCHAR, {0}) IS NOT DISTINCT FROM {0} THEN to_json({0}::VARCHAR)::VARCHAR"
    // DuckDB leaves out the seconds of an old zone's offset.
    " WHEN typeof({0}) = 'TIMESTAMP WITH TIME ZONE'"
    " THEN to_json(make_timestamp(epoch_us(TRY_CAST({0} AS TIMESTAMPTZ))) || '+00')::VARCHAR"
    " ELSE error('the value ' || {0}::VARCHAR || ' has no exact text, so it cannot name a partition') END";

std::string literal(const arrow::DataType& type, int64_t value) {
  if (type.id() == Id::DATE32) return fmt::format("DATE '{}'", format_date(value));
  if (type.id() != Id::TIMESTAMP) return fmt::format("({})", value);
  return type.Equals(timestamp_type()) ? fmt::format("TIMESTAMP '{}'", format_timestamp(value))
                                       : fmt::format("TIMESTAMPTZ '{}'", format_instant(value));
}

std::string text_literal(const Json& value) {
  if (value.is_null()) return "NULL";
  const std::string text = value.is_string() ? value.get<std::string>() : compact_json(value);
  return text.contains('\0') ? fmt::format("decode(from_hex('{}'))", to_hex(text)) : enclose(text, '\'');
}

}  // namespace

TablePartitions::TablePartitions(const Model& model, const Input& input, ModelSql& sql)
    : rules_(model.partitions),
      input_(input),
      sql_(sql),
      columns_(input.table.layout().columns),
      alias_(enclose(rules_.table.back(), '"')) {
  for (const auto& [field, expression] : rules_.by) {
    for (const SqlToken& token : sql_tokens(expression)) {
      for (const auto& column : columns_->fields()) {
        const bool has_bounds =
            std::ranges::contains(std::array{Id::INT32, Id::INT64, Id::DATE32, Id::TIMESTAMP}, column->type()->id());
        if (!ranged_ && has_bounds && token.is_identifier() && lower(token.value) == lower(column->name()))
          ranged_ = column;
      }
    }
  }
}

bool TablePartitions::has_snapshots_to_compare() const {
  const Layout layout = input_.table.layout();
  return layout.mode == WriteMode::merge && !layout.plain;
}

std::string TablePartitions::fields() const {
  Names all;
  for (const auto& [field, expression] : rules_.by)
    all.push_back(fmt::format("({}\n) AS _tg_by_{}", expression, all.size()));
  return join(all, ", ");
}

// With a sign of 0, the rows count as changed whatever they hold, and so their other columns are not read.
std::string TablePartitions::weighed(const std::string& rows, int sign) const {
  Names values;
  for (const auto& column : columns_->fields()) {
    // DuckDB's hash tells integers apart, but not all ordinary texts, wide decimals or lists.
    const arrow::DataType& type = *column->type();
    const bool is_integer =
        (arrow::is_primitive(type.id()) && !arrow::is_floating(type.id())) ||
        (type.id() == Id::DECIMAL128 && static_cast<const arrow::DecimalType&>(type).precision() <= 18);
    const std::string name = enclose(column->name(), '"');
    values.push_back(is_integer ? name : fmt::format("md5_number({}::VARCHAR)", name));
  }
  return fmt::format("SELECT {}, {} AS _tg_ranged, {} AS _tg_sign, {} AS _tg_weight FROM ({}) AS {}", fields(),
                     ranged_ ? enclose(ranged_->name(), '"') : "NULL::BIGINT", sign,
                     sign == 0 ? "0::HUGEINT" : fmt::format("{} * hash(hash({}))::HUGEINT", sign, join(values, ", ")),
                     rows, alias_);
}

Result<Partitions> TablePartitions::group(const Names& parts, bool by_difference) {
  Names fields;
  Names values;
  for (size_t i = 0; i < rules_.by.size(); ++i)
    values.push_back(fmt::format(value_as_json, fields.emplace_back(fmt::format("_tg_by_{}", i))));
  const std::string query = fmt::format(
      "SELECT min(_tg_ranged), max(_tg_ranged), (count(_tg_ranged) < count(*))::INT, sum(_tg_sign) || '-' || "
      "sum(_tg_weight), {0}"
      " FROM ({1}) GROUP BY {2} {3} ORDER BY {2} LIMIT {4}",
      join(values, ", "), join(parts, " UNION ALL "), join(fields, ", "),
      by_difference ? "HAVING sum(_tg_sign) <> 0 OR sum(_tg_weight) <> 0 OR bool_or(_tg_sign = 0)" : "",
      most_model_partitions + 1);
  Partitions found;
  TG_TRY(sql_.run(rules_.origin, query, [&](const Batch& rows) -> Result<void> {
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      Partition& partition = found.emplace_back();
      const auto number = [&](int column) { return *integer_at(*rows->column_data(column), row); };
      if (number(2) == 0) partition.range = {number(0), number(1)};
      if (!has_snapshots_to_compare()) partition.fingerprint = value_text(*rows->column(3), row);
      for (int column = 4; const auto& [field, expression] : rules_.by)
        partition.data[field] = TG_TRY(parse_json(value_text(*rows->column(column++), row)));
      partition.key = partition_key(partition.data);
    }
    return check_partition_count(found.size());
  }));
  return found;
}

Result<Partitions> TablePartitions::all() {
  SqlEngine engine = TG_TRY(sql_.connect());
  return group({weighed(TG_TRY(select_rows(engine, input_.table, false)), has_snapshots_to_compare() ? 0 : 1)}, false);
}

// The pairs of snapshots to compare. Compactions are stepped over, so that their files are never read.
Result<std::vector<std::pair<int64_t, int64_t>>> TablePartitions::steps_since(int64_t snapshot) const {
  const iceberg::TableMetadata& metadata = input_.table.metadata();
  std::vector<std::pair<int64_t, int64_t>> steps;
  int64_t id = input_.version.snapshot;
  for (size_t left = metadata.snapshots().size(); id != snapshot; --left) {
    const iceberg::Snapshot* one = metadata.snapshot(id);
    if (one == nullptr || left == 0)
      return std::vector{std::pair(snapshot, input_.version.snapshot)};  // As after a rollback.
    const int64_t parent = one->parent_id.value_or(0);
    if (one->operation() != "replace" && (steps.empty() || steps.back().first != id)) steps.emplace_back(id, id);
    if (one->operation() != "replace") steps.back().first = parent;
    id = parent;
  }
  return steps;
}

Result<std::optional<Partitions>> TablePartitions::changed_since(int64_t snapshot) {
  SqlEngine engine = TG_TRY(sql_.connect());
  Names parts;
  for (const auto& [from, to] : TG_TRY(steps_since(snapshot))) {
    if (from != 0 && input_.table.metadata().snapshot(from) == nullptr) return std::nullopt;
    const Result<RowChanges> changes = select_changes(engine, input_.table, from, to);
    if (!changes && changes.error().kind == ErrorKind::damaged) return std::nullopt;
    if (!changes) return std::unexpected(changes.error());
    // Rows in whole files have to be compared only if some came and others went.
    const int sign = changes->added.empty() || changes->removed.empty() ? 0 : 1;
    if (!changes->added.empty()) parts.push_back(weighed(changes->added, sign));
    if (!changes->removed.empty()) parts.push_back(weighed(changes->removed, -sign));
    if (!changes->deleted.empty()) parts.push_back(weighed(changes->deleted, 0));
  }
  return parts.empty() ? Partitions() : TG_TRY(group(parts, true));
}

// DuckDB skips row groups by a plain range, but not by an expression.
std::string TablePartitions::within_ranges(const std::string& rows, std::span<const Partition* const> wanted) const {
  std::vector<Range> ranges;
  for (const Partition* partition : wanted) ranges.push_back(partition->range);
  std::ranges::sort(ranges, {}, &Range::least);
  if (!ranged_ || ranges.empty() || ranges[0].least == INT64_MIN)
    return ranges.empty() ? fmt::format("FROM ({}) LIMIT 0", rows) : rows;
  // The widest gaps between them are left out.
  std::vector<Range> merged{ranges[0]};
  std::vector<uint64_t> gaps;
  const auto gap = [&](const Range& next) {
    return static_cast<uint64_t>(next.least) - static_cast<uint64_t>(merged.back().greatest);
  };
  const auto merge = [&](uint64_t widest_closed) {
    merged = {ranges[0]};
    for (const Range& range : ranges) {
      if (range.least <= merged.back().greatest || gap(range) <= widest_closed) {
        merged.back().include(range);
        continue;
      }
      gaps.push_back(gap(range));
      merged.push_back(range);
    }
  };
  merge(0);
  std::ranges::sort(gaps, std::greater());
  if (gaps.size() >= most_ranges) merge(gaps[most_ranges - 1]);
  Names parts;
  for (const Range& range : merged) {
    parts.push_back(fmt::format("FROM ({}) WHERE {} BETWEEN {} AND {}", rows, enclose(ranged_->name(), '"'),
                                literal(*ranged_->type(), range.least), literal(*ranged_->type(), range.greatest)));
  }
  return join(parts, " UNION ALL ");
}

Result<std::vector<int64_t>> TablePartitions::gather(std::span<const Partition* const> wanted) {
  SqlEngine engine = TG_TRY(sql_.connect());
  Names lists;
  Names matches;
  Names own;
  for (const auto& [field, expression] : rules_.by) {
    Names values;
    for (const Partition* partition : wanted) values.push_back(text_literal(partition->data.at(field)));
    lists.push_back(fmt::format("unnest([{}]::VARCHAR[]) AS text_{}", join(values, ", "), own.size()));
    matches.push_back(
        fmt::format("r._tg_by_{0} IS NOT DISTINCT FROM cast_to_type(w.text_{0}, r._tg_by_{0})", own.size()));
    own.push_back(fmt::format("_tg_by_{}", own.size()));
  }
  const std::string rows = TG_TRY(select_rows(engine, input_.table, false));
  TG_TRY(sql_.run(rules_.origin, fmt::format("CREATE TABLE _tg_wanted AS SELECT unnest(range({})) AS number, {}",
                                             wanted.size(), join(lists, ", "))));
  // Sorted, each partition's rows are found by the bounds of DuckDB's own row groups.
  TG_TRY(sql_.run(rules_.origin,
                  fmt::format("CREATE TABLE _tg_gathered AS SELECT w.number::INT AS _tg_number, r.* EXCLUDE ({}) FROM "
                              "(SELECT *, {} FROM ({}) AS {}) AS r"
                              " JOIN _tg_wanted AS w ON {} ORDER BY 1",
                              join(own, ", "), fields(),
                              has_snapshots_to_compare() || wanted.empty() ? within_ranges(rows, wanted) : rows, alias_,
                              join(matches, " AND "))));
  TG_TRY(sql_.show(
      input_.names,
      "SELECT * EXCLUDE (_tg_number) FROM memory.main._tg_gathered WHERE _tg_number = getvariable('_tg_number')"));
  std::vector<int64_t> counts(wanted.size());
  TG_TRY(sql_.run(rules_.origin, "SELECT _tg_number, count(*) FROM _tg_gathered GROUP BY 1",
                  [&](const Batch& batch) -> Result<void> {
                    for (int64_t row = 0; row < batch->num_rows(); ++row)
                      counts.at(*integer_at(*batch->column_data(0), row)) = *integer_at(*batch->column_data(1), row);
                    return {};
                  }));
  return counts;
}

Result<void> TablePartitions::choose(SqlEngine& connection, size_t index) {
  return connection.execute(fmt::format("SET VARIABLE _tg_number = {}", index));
}

}  // namespace tidegate
