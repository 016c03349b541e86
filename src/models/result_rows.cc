#include "models/result_rows.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <fmt/format.h>

#include <set>

#include "base/wire.h"
#include "sources/values/convert.h"

namespace tidegate {
namespace {

constexpr int64_t most_held_bytes = int64_t{128} << 20;

Result<arrow::FieldVector> lake_fields(const arrow::Schema& columns) {
  arrow::FieldVector fields;
  std::set<std::string> names;
  for (const auto& field : columns.fields()) {
    if (!names.insert(lower(field->name())).second)
      return fail("the SQL gives two columns named " + quote(field->name()),
                  "rename one with AS, or leave it out with EXCLUDE");
    fields.push_back(arrow::field(field->name(), Evidence::of(*lake_type(field->type())).type()));
  }
  return fields;
}

// "007" would become 7, and a time would be given a zone or lose one.
bool would_change_meaning(const arrow::ArrayData& values, const arrow::DataType& wanted) {
  const arrow::DataType& type = *values.type;
  if (type.Equals(wanted) || values.GetNullCount() == values.length) return false;
  if (type.id() == arrow::Type::STRING || type.id() == arrow::Type::TIMESTAMP || wanted.Equals(timestamptz_type()))
    return true;
  for (int i = 0; type.id() == wanted.id() && i < type.num_fields(); ++i) {
    for (const auto& member : wanted.fields()) {
      const bool is_its_place = type.id() == arrow::Type::LIST || member->name() == type.field(i)->name();
      if (is_its_place && would_change_meaning(*values.child_data[i], *member->type())) return true;
    }
  }
  return false;
}

Result<void> check_meaning(const Batch& rows, const arrow::FieldVector& fields) {
  for (int i = 0; i < rows->num_columns(); ++i) {
    const arrow::Array& values = *rows->column(i);
    if (!fields[i] || !would_change_meaning(*values.data(), *fields[i]->type())) continue;
    return fail(fmt::format("column {} is {} here, but {} in the table", quote(fields[i]->name()),
                            type_name(*values.type()), type_name(*fields[i]->type())),
                "cast the column in the SQL, so that it has one type that holds all its values");
  }
  return {};
}

}  // namespace

Result<void> ResultRows::add(const Batch& rows) {
  return keep(TG_TRY(typed_as(rows, columns_ ? columns_->fields() : TG_TRY(lake_fields(*rows->schema())))));
}

Result<Batch> ResultRows::typed_as(const Batch& rows, const arrow::FieldVector& fields) {
  std::vector<Destination> destinations;
  for (int i = 0; i < rows->num_columns(); ++i) {
    const auto& field = fields[i];
    destinations.push_back({.name = field ? field->name() : "", .type = field ? field->type() : nullptr});
  }
  ReadStats stats;
  Result<Batch> converted = convert_rows(rows, destinations, TableSpec(), stats);
  if (!converted)
    return fail(converted.error().message,
                "cast the column in the SQL, so that it has one type that holds all its values");
  for (const auto& [what, count] : stats.losses) losses_[what] += count;
  return converted;
}

Result<void> ResultRows::keep(const Batch& batch) {
  columns_ = batch->schema();
  if (batch->num_rows() == 0) return {};
  const int64_t bytes = arrow::util::TotalBufferSize(*batch);
  size_ += batch->num_rows();
  bytes_ += bytes;
  entries_.push_back((room_->bytes += bytes) <= most_held_bytes ? Entry{.held = batch}
                                                                : Entry{.piece = TG_TRY(room_->spill.put(*batch))});
  return {};
}

Result<Result<void>> ResultRows::convert(const arrow::FieldVector& fields) {
  ResultRows converted(*room_);
  converted.losses_ = losses_;
  Result<void> fits;
  const Result<void> done = for_each([&](const Batch& rows) {
    const Result<Batch> typed = check_meaning(rows, fields).and_then([&] { return converted.typed_as(rows, fields); });
    return typed ? converted.keep(*typed) : fits = std::unexpected(typed.error());
  });
  if (fits) {
    TG_TRY(done);
    *this = std::move(converted);
  }
  return Result<Result<void>>(std::in_place, std::move(fits));
}

Result<void> ResultRows::leave() {
  pieces_ = TG_TRY(leave_batches(*room_->handover, [this](const VisitBatch& visit) { return for_each(visit); }));
  entries_.clear();
  return {};
}

Json ResultRows::describe() const {
  return {{"columns", to_wire(columns_)},
          {"pieces", pieces_},
          {"size", size_},
          {"bytes", bytes_},
          {"losses", to_wire(losses_)}};
}

void ResultRows::become(const Json& description) {
  columns_ = from_wire<Schema>(description.at("columns"));
  pieces_ = description.at("pieces").get<Names>();
  size_ = description.at("size").get<int64_t>();
  bytes_ = description.at("bytes").get<int64_t>();
  losses_ = from_wire<std::map<std::string, int64_t>>(description.at("losses"));
}

Result<void> ResultRows::for_each(const VisitBatch& visit) const {
  if (was_left()) return take_batches(*room_->handover, pieces_, visit);
  for (const Entry& entry : entries_)
    TG_TRY(visit(entry.held ? entry.held : TG_TRY(room_->spill.get(entry.piece, columns_))));
  return {};
}

}  // namespace tidegate
