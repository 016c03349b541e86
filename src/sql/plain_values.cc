#include "sql/plain_values.h"

#include <arrow/array/array_base.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/extension/opaque.h>
#include <arrow/record_batch.h>

#include "base/arrow_result.h"
#include "base/decimal.h"
#include "base/text.h"
#include "base/time.h"

namespace tidegate {
namespace {

using Id = arrow::Type;
using Data = std::shared_ptr<arrow::ArrayData>;

Data with_type(const Data& values, Type type) {
  Data copy = values->Copy();
  copy->type = std::move(type);
  return copy;
}

template <typename Int, typename Limit>
bool lie_within(const arrow::ArrayData& values, Limit least, Limit greatest) {
  const Int* numbers = values.GetValues<Int>(1);
  for (int64_t row = 0; row < values.length; ++row) {
    if ((numbers[row] < least || numbers[row] > greatest) && values.IsValid(row)) return false;
  }
  return true;
}

template <typename Int>
Result<Data> checked_times(const Data& values, int64_t earliest, int64_t latest) {
  if (lie_within<Int>(*values, earliest, latest)) return values;
  return fail("it holds infinity, or another time outside the years 1 to 9999",
              "make those NULL, or cast the column to VARCHAR");
}

Result<Data> plain_extension(const Data& values, bool is_member) {
  const auto& type = static_cast<const arrow::ExtensionType&>(*values->type);
  if (type.extension_name() == "arrow.bool8") {
    // Within a list, struct or map, DuckDB 1.5.1 declares bytes and sends bits. A later one sends bytes.
    if (is_member) return with_type(values, arrow::boolean());
    arrow::BooleanBuilder flags;
    TG_TRY(checked(flags.Reserve(values->length)));
    const Data bytes = with_type(values, type.storage_type());
    for (int64_t row = 0; row < bytes->length; ++row)
      bytes->IsValid(row) ? flags.UnsafeAppend(bytes->GetValues<int8_t>(1)[row] != 0) : flags.UnsafeAppendNull();
    return TG_TRY(checked(flags.Finish()))->data();
  }
  if (type.extension_name() == "arrow.uuid") return values;
  if (type.extension_name() != "arrow.opaque") return with_type(values, type.storage_type());
  const std::string name(static_cast<const arrow::extension::OpaqueType&>(type).type_name());
  if (name != "hugeint") return fail("Iceberg has no type for " + name, "cast the column to VARCHAR");
  Data numbers = with_type(values, arrow::decimal128(38, 0));
  if (!lie_within<Int128>(*numbers, 1 - power_of_ten(38), power_of_ten(38) - 1))
    return fail("it holds a number of 39 digits", "cast the column to VARCHAR");
  return numbers;
}

Result<Data> plain(const Data& values, bool is_member) {
  const arrow::DataType& type = *values->type;
  if (type.id() == Id::EXTENSION) return plain_extension(values, is_member);
  if (type.id() == Id::DATE32) return checked_times<int32_t>(values, day_of(earliest_time), day_of(latest_time));
  if (type.id() == Id::TIME64) {
    const bool has_nanos = static_cast<const arrow::TimeType&>(type).unit() == arrow::TimeUnit::NANO;
    if (lie_within<int64_t>(*values, Micros{0}, one_day * (has_nanos ? 1000 : 1) - 1)) return values;
    return fail("it holds the time 24:00:00, which Iceberg lacks", "cast the column to VARCHAR");
  }
  if (type.id() == Id::TIMESTAMP) {
    const auto& stamp = static_cast<const arrow::TimestampType&>(type);
    if (stamp.unit() == arrow::TimeUnit::NANO) return checked_times<int64_t>(values, 1 - INT64_MAX, INT64_MAX - 1);
    const Micros unit = stamp.unit() == arrow::TimeUnit::SECOND  ? one_second
                        : stamp.unit() == arrow::TimeUnit::MILLI ? 1000
                                                                 : 1;
    return checked_times<int64_t>(stamp.timezone().empty() ? values : with_type(values, timestamptz_type()),
                                  earliest_time / unit, latest_time / unit);
  }
  if (arrow::is_union(type.id())) return fail("Iceberg has no type for a union", "cast the column to VARCHAR");
  if (type.num_fields() == 0) return values;
  Data nested = values->Copy();
  arrow::FieldVector members;
  for (int i = 0; i < type.num_fields(); ++i) {
    nested->child_data[i] = TG_TRY(plain(values->child_data[i], true));
    members.push_back(type.field(i)->WithType(nested->child_data[i]->type));
    if (members[i]->name().empty()) members[i] = members[i]->WithName("v" + std::to_string(i + 1));  // As row() has it.
  }
  if (type.id() == Id::MAP) {
    nested->type = std::make_shared<arrow::MapType>(members[0]);
  } else if (type.id() == Id::FIXED_SIZE_LIST) {
    nested->type = arrow::fixed_size_list(members[0], static_cast<const arrow::FixedSizeListType&>(type).list_size());
  } else if (type.id() == Id::LARGE_LIST) {
    nested->type = arrow::large_list(members[0]);
  } else if (type.id() == Id::LIST || type.id() == Id::STRUCT) {
    nested->type = with_fields(type, members);
  } else {
    return fail("Iceberg has no type for " + type.name(), "cast the column to VARCHAR");
  }
  return nested;
}

}  // namespace

Result<Batch> plain_values(const Batch& rows) {
  arrow::FieldVector fields;
  arrow::ArrayDataVector columns;
  for (int i = 0; i < rows->num_columns(); ++i) {
    Result<Data> values = plain(rows->column_data(i), false);
    if (!values) return std::unexpected(within("column " + quote(rows->column_name(i)), values).error());
    fields.push_back(arrow::field(rows->column_name(i), (*values)->type));
    columns.push_back(*std::move(values));
  }
  return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), rows->num_rows(), std::move(columns));
}

Result<Batch> no_plain_values(const Schema& columns) {
  arrow::ArrayVector values;
  for (const auto& field : columns->fields())
    values.push_back(TG_TRY(checked(arrow::MakeArrayOfNull(field->type(), 0))));
  return plain_values(arrow::RecordBatch::Make(columns, 0, std::move(values)));
}

}  // namespace tidegate
