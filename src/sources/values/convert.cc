#include "sources/values/convert.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/util/float16.h>
#include <fmt/format.h>

#include "base/decimal.h"
#include "base/time.h"
#include "base/value_text.h"
#include "sources/losses.h"

namespace tidegate {
namespace {

using Id = arrow::Type;

bool is_bytes(Id::type id) { return arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id); }

std::string_view bytes_at(const arrow::Array& array, int64_t row) {
  const Id::type id = array.type_id();
  if (id == Id::FIXED_SIZE_BINARY) return static_cast<const arrow::FixedSizeBinaryArray&>(array).GetView(row);
  if (arrow::is_binary_view_like(id)) return static_cast<const arrow::BinaryViewArray&>(array).GetView(row);
  if (arrow::is_large_binary_like(id)) return static_cast<const arrow::LargeBinaryArray&>(array).GetView(row);
  return static_cast<const arrow::BinaryArray&>(array).GetView(row);
}

std::shared_ptr<arrow::Array> items_at(const arrow::Array& array, int64_t row) {
  switch (array.type_id()) {
    case Id::LIST: return static_cast<const arrow::ListArray&>(array).value_slice(row);
    case Id::LARGE_LIST: return static_cast<const arrow::LargeListArray&>(array).value_slice(row);
    case Id::FIXED_SIZE_LIST: return static_cast<const arrow::FixedSizeListArray&>(array).value_slice(row);
    default: return nullptr;
  }
}

// The commonest conversion of typed files, which is spared the way through text.
Misfit append_timestamp(ColumnBuilder& column, const arrow::TimestampArray& array, int64_t row) {
  const auto unit = static_cast<const arrow::TimestampType&>(*array.type()).unit();
  int64_t value = array.Value(row);
  if (unit == arrow::TimeUnit::NANO) {
    column.append(value / 1000 - (value % 1000 < 0 ? 1 : 0));
    return value % 1000 == 0 ? nullptr : column.count_cut_time();
  }
  const int64_t micros = unit == arrow::TimeUnit::SECOND ? one_second : unit == arrow::TimeUnit::MILLI ? 1000 : 1;
  if (__builtin_mul_overflow(value, micros, &value)) return "is out of range";
  column.append(value);
  return nullptr;
}

Misfit append_value(ColumnBuilder& column, const arrow::Array& array, int64_t row, bool may_round,
                    const std::string& zone);

Misfit append_nested(ColumnBuilder& column, const arrow::Array& array, int64_t row, const std::string& zone) {
  if (column.id() == Id::LIST) {
    const auto items = items_at(array, row);
    if (!items) return "is not a list";
    for (int64_t i = 0; i < items->length(); ++i) {
      if (const Misfit misfit = append_value(column.elements(), *items, i, false, zone)) return misfit;
    }
    column.end_list();
    return nullptr;
  }
  // While its objects were all empty, the column held them as text.
  const bool is_struct = array.type_id() == Id::STRUCT;
  if (!is_struct && value_text(array, row) != "{}") return "is not an object";
  int found = 0;
  for (int i = 0; i < column.type().num_fields(); ++i) {
    const std::string& name = column.type().field(i)->name();
    const auto member = is_struct ? static_cast<const arrow::StructArray&>(array).GetFieldByName(name) : nullptr;
    if (!member) column.members()[i].append_null();
    if (!member) continue;
    ++found;
    if (const Misfit misfit = append_value(column.members()[i], *member, row, false, zone)) return misfit;
  }
  column.end_struct();
  return found == array.num_fields() ? nullptr : "has a member that its column lacks";
}

Misfit append_value(ColumnBuilder& column, const arrow::Array& array, int64_t row, bool may_round,
                    const std::string& zone) {
  const Id::type id = array.type_id();
  if (array.IsNull(row)) {
    column.append_null();
    return nullptr;
  }
  if (id == Id::DICTIONARY) {
    const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
    return append_value(column, *coded.dictionary(), coded.GetValueIndex(row), may_round, zone);
  }
  if (id == Id::EXTENSION)
    return append_value(column, *static_cast<const arrow::ExtensionArray&>(array).storage(), row, may_round, zone);
  if (column.id() == Id::LIST || column.id() == Id::STRUCT) return append_nested(column, array, row, zone);
  if (id == Id::TIMESTAMP && lake_type(array.type())->Equals(column.type()))
    return append_timestamp(column, static_cast<const arrow::TimestampArray&>(array), row);
  if (column.id() == Id::BINARY && (is_bytes(id) || id == Id::FIXED_SIZE_BINARY)) {
    column.append_bytes(bytes_at(array, row));
    return nullptr;
  }
  if (is_bytes(id)) {
    const std::string_view bytes = bytes_at(array, row);
    return is_utf8(bytes) ? append_text(column, bytes, may_round, zone) : "is not UTF-8";
  }
  if (id == Id::FLOAT && column.id() == Id::DOUBLE) {  // As Iceberg's readers widen one.
    column.append<double>(array.data()->GetValues<float>(1)[row]);
    return nullptr;
  }
  if (id == Id::HALF_FLOAT) {
    const auto half = arrow::util::Float16::FromBits(array.data()->GetValues<uint16_t>(1)[row]);
    return append_text(column, fmt::to_string(half.ToFloat()), may_round, zone);
  }
  return append_text(column, value_text(array, row), may_round, zone);
}

}  // namespace

Type lake_type(const Type& type) {
  const Id::type id = type->id();
  if (arrow::is_decimal(id)) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(*type);
    const bool fits =
        decimal.precision() <= max_decimal_digits && decimal.scale() >= 0 && decimal.scale() <= decimal.precision();
    return fits ? arrow::decimal128(decimal.precision(), decimal.scale()) : arrow::utf8();
  }
  if (arrow::is_integer(id)) {
    if (id == Id::UINT64) return arrow::decimal128(20, 0);
    return id == Id::INT64 || id == Id::UINT32 ? arrow::int64() : arrow::int32();
  }
  switch (id) {
    case Id::NA:
    case Id::BOOL:
    case Id::FLOAT:
    case Id::DOUBLE: return type;
    case Id::HALF_FLOAT: return arrow::float32();
    case Id::DATE32:
    case Id::DATE64: return arrow::date32();
    case Id::TIME32:
    case Id::TIME64: return time_type();
    case Id::TIMESTAMP:
      return static_cast<const arrow::TimestampType&>(*type).timezone().empty() ? timestamp_type() : timestamptz_type();
    case Id::BINARY:
    case Id::LARGE_BINARY:
    case Id::BINARY_VIEW:
    case Id::FIXED_SIZE_BINARY: return arrow::binary();
    case Id::DICTIONARY: return lake_type(static_cast<const arrow::DictionaryType&>(*type).value_type());
    case Id::EXTENSION: {
      const auto& extension = static_cast<const arrow::ExtensionType&>(*type);
      return extension.extension_name() == "arrow.uuid" ? uuid_type() : lake_type(extension.storage_type());
    }
    case Id::LIST:
    case Id::LARGE_LIST:
    case Id::FIXED_SIZE_LIST: return list_of(lake_type(type->field(0)->type()));
    case Id::STRUCT: {
      arrow::FieldVector members;
      for (const auto& member : type->fields())
        members.push_back(arrow::field(member->name(), lake_type(member->type())));
      return arrow::struct_(members);
    }
    default: return arrow::utf8();
  }
}

Result<Batch> convert_rows(const Batch& rows, const std::vector<Destination>& columns, const TableSpec& spec,
                           ReadStats& stats) {
  arrow::FieldVector fields;
  arrow::ArrayDataVector values;
  for (int i = 0; i < rows->num_columns(); ++i) {
    const Destination& to = columns[i];
    if (!to.type) continue;
    const std::shared_ptr<arrow::Array> from = rows->column(i);
    if (to.is_key && from->null_count() > 0) return refuse_null_key(to.name);
    fields.push_back(arrow::field(to.name, to.type));
    if (from->type()->num_fields() == 0 && from->type()->Equals(to.type)) {
      values.push_back(from->data());
      continue;
    }
    ColumnBuilder column(to.type, spec.strict);
    for (int64_t row = 0; row < from->length(); ++row) {
      if (const Misfit misfit = append_value(column, *from, row, to.retyped, spec.timezone))
        return refuse_value(to, value_text(*from, row), misfit);
    }
    count_losses_of(to.name, column, stats);
    values.push_back(column.finish());
  }
  return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), rows->num_rows(), std::move(values));
}

Result<Batch> widen(const Batch& rows, const Schema& schema, const TableSpec& spec) {
  if (rows->schema()->Equals(*schema)) return rows;
  std::vector<Destination> columns;
  for (const auto& field : rows->schema()->fields()) {
    const auto wanted = schema->GetFieldByName(field->name());
    columns.push_back({field->name(), field->name(), wanted ? wanted->type() : field->type()});
  }
  TableSpec exactly = spec;
  exactly.strict = true;
  ReadStats none;
  return convert_rows(rows, columns, exactly, none);
}

}  // namespace tidegate
