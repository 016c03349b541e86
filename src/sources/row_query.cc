#include "sources/row_query.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <array>
#include <numeric>

#include "base/interrupt.h"
#include "base/value_text.h"
#include "sources/losses.h"

namespace tidegate {

// The columns are one text, which takes a tenth of the memory of a tree: a plan may have 100,000 queries.
Json RowQuery::to_json() const {
  Json outputs = Json::array();
  for (const Output& column : columns) {
    const bool is_list = column.type->id() == arrow::Type::LIST;
    outputs.push_back(Json::array({column.name, type_name(is_list ? *column.type->field(0)->type() : *column.type),
                                   is_list, column.wire, column.retyped}));
  }
  return {{"purpose", static_cast<int>(purpose)},
          {"sql", sql},
          {"columns", compact_json(outputs)},
          {"naming", naming},
          {"strict", strict}};
}

Result<RowQuery> RowQuery::from_json(const Json& json) {
  RowQuery query{.purpose = static_cast<Purpose>(json.at("purpose").get<int>()),
                 .sql = json.at("sql").get<std::string>(),
                 .naming = json.at("naming").get<Names>(),
                 .strict = json.at("strict").get<bool>()};
  for (const Json& column : TG_TRY(parse_json(json.at("columns").get<std::string>()))) {
    const auto [name, of_values, is_list, wire, retyped] =
        column.get<std::tuple<std::string, std::string, bool, int, bool>>();
    const Type type = TG_TRY(parse_type(of_values));
    query.columns.push_back({.name = name, .type = is_list ? list_of(type) : type, .wire = wire, .retyped = retyped});
  }
  return query;
}

std::string describe_value(const Output& output, ColumnBuilder& column) {
  const Batch batch = arrow::RecordBatch::Make(schema_of({output}), 1, arrow::ArrayDataVector{column.finish()});
  return describe_row(*batch, std::array{0}, 0);
}

Schema schema_of(const std::vector<Output>& columns) {
  arrow::FieldVector fields;
  for (const Output& column : columns) fields.push_back(arrow::field(column.name, column.type));
  return arrow::schema(std::move(fields));
}

RowCollector::RowCollector(const RowQuery& query, Sink& sink)
    : query_(query), sink_(sink), schema_(schema_of(query.columns)) {
  for (const Output& column : query.columns) columns_.emplace_back(column.type, query.strict);
}

Result<void> RowCollector::flush() {
  TG_TRY(check_interrupt());
  if (rows_ == 0) return {};
  arrow::ArrayDataVector values;
  for (ColumnBuilder& column : columns_) values.push_back(column.finish());
  const Batch batch = arrow::RecordBatch::Make(schema_, rows_, std::move(values));
  stats_.rows += std::exchange(rows_, 0);
  stats_.bytes += std::exchange(bytes_, 0);

  if (query_.purpose == RowQuery::Purpose::upsert) return sink_.upsert(batch);
  if (query_.purpose == RowQuery::Purpose::remove) return sink_.remove(batch);
  if (query_.purpose == RowQuery::Purpose::keep) return sink_.keep(batch);
  std::vector<int> all(columns_.size());
  std::iota(all.begin(), all.end(), 0);
  return fail("more than one row has the key " + describe_row(*batch, all, 0),
              "name a `primary_key` that is unique: one of those rows would replace the other");
}

Result<ReadStats> RowCollector::finish() {
  TG_TRY(flush());
  count_losses(query_.columns, columns_, stats_);
  return stats_;
}

void count_losses(const std::vector<Output>& columns, const std::vector<ColumnBuilder>& builders, ReadStats& stats) {
  for (size_t i = 0; i < builders.size(); ++i) count_losses_of(columns[i].name, builders[i], stats);
}

std::unexpected<Error> refuse_value(const Output& column, std::string_view row, const std::optional<std::string>& value,
                                    std::string_view misfit) {
  return fail(fmt::format("column {} ({}){}{}: the value {}{}", quote(column.name), type_name(*column.type),
                          row.empty() ? "" : " of the row ", row, value ? quote(*value) + " " : "", misfit),
              fmt::format("mend the row, or set `columns: {{{}: {{type: {}}}}}` to keep such values as they are, and "
                          "run with --full",
                          compact_json(column.name), column.type->id() == arrow::Type::STRING ? "binary" : "string"));
}

}  // namespace tidegate
