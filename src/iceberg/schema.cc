#include "iceberg/schema.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>

#include "base/text.h"

namespace tidegate::iceberg {
namespace {

constexpr const char* field_id_key = "PARQUET:field_id";

std::shared_ptr<arrow::Field> member_named(const arrow::DataType& nested, const std::string& name) {
  const auto found = std::ranges::find(nested.fields(), name, &arrow::Field::name);
  return found == nested.fields().end() ? nullptr : *found;
}

// `old`, unless it is null, reads as `field`.
std::shared_ptr<arrow::Field> with_ids(const arrow::Field& field, const std::shared_ptr<arrow::Field>& old,
                                       int& last_id) {
  auto numbered = with_field_id(field, old ? field_id(*old) : ++last_id);
  arrow::FieldVector members = field.type()->fields();
  for (auto& member : members)
    member = with_ids(*member, old ? member_named(*old->type(), member->name()) : old, last_id);
  return members.empty() ? numbered : numbered->WithType(with_fields(*field.type(), members));
}

Json fields_to_json(const arrow::FieldVector& fields);

Json type_to_json(const arrow::DataType& type) {
  if (type.id() == arrow::Type::STRUCT) return {{"type", "struct"}, {"fields", fields_to_json(type.fields())}};
  if (type.id() != arrow::Type::LIST) return type_name(type);
  const arrow::Field& element = *type.field(0);
  return {{"type", "list"},
          {"element-id", field_id(element)},
          {"element", type_to_json(*element.type())},
          {"element-required", !element.nullable()}};
}

Json fields_to_json(const arrow::FieldVector& fields) {
  Json list = Json::array();
  for (const auto& field : fields) {
    list.push_back({{"id", field_id(*field)},
                    {"name", field->name()},
                    {"required", !field->nullable()},
                    {"type", type_to_json(*field->type())}});
  }
  return list;
}

Result<arrow::FieldVector> fields_from_json(const Json& list);

Result<std::shared_ptr<arrow::Field>> field_from_json(const std::string& name, const Json& type, const Json& id,
                                                      const Json& required) {
  Type parsed;
  if (type.is_string()) {
    parsed = TG_TRY(parse_type(type.get<std::string>()));
  } else if (type.at("type") == "list") {
    parsed = arrow::list(
        TG_TRY(field_from_json("element", type.at("element"), type.at("element-id"), type.at("element-required"))));
  } else if (type.at("type") == "struct" && !type.at("fields").empty()) {
    parsed = arrow::struct_(TG_TRY(fields_from_json(type.at("fields"))));
  } else {
    return fail("column " + quote(name) + " has a type that this version cannot read");
  }
  return with_field_id(arrow::Field(name, parsed, !required.get<bool>()), id.get<int>());
}

Result<arrow::FieldVector> fields_from_json(const Json& list) {
  arrow::FieldVector fields;
  for (const Json& field : list) {
    const auto name = field.at("name").get<std::string>();
    fields.push_back(TG_TRY(field_from_json(name, field.at("type"), field.at("id"), field.at("required"))));
  }
  return fields;
}

}  // namespace

int field_id(const arrow::Field& field) {
  const int index = field.metadata() ? field.metadata()->FindKey(field_id_key) : -1;
  return index < 0 ? -1 : static_cast<int>(parse_integer(field.metadata()->value(index)).value_or(-1));
}

std::shared_ptr<arrow::Field> with_field_id(const arrow::Field& field, int id) {
  return field.WithMetadata(arrow::key_value_metadata({field_id_key}, {std::to_string(id)}));
}

bool reads_as(const arrow::DataType& from, const arrow::DataType& to) {
  using Id = arrow::Type;
  if (from.id() == Id::LIST && to.id() == Id::LIST) return reads_as(*from.field(0)->type(), *to.field(0)->type());
  if (from.id() == Id::STRUCT && to.id() == Id::STRUCT) {
    return std::ranges::all_of(from.fields(), [&](const auto& member) {
      const auto later = member_named(to, member->name());
      return later && reads_as(*member->type(), *later->type());
    });
  }
  if (from.id() == Id::DECIMAL128 && to.id() == Id::DECIMAL128) {
    const auto& narrow = static_cast<const arrow::DecimalType&>(from);
    const auto& wide = static_cast<const arrow::DecimalType&>(to);
    return narrow.scale() == wide.scale() && narrow.precision() <= wide.precision();
  }
  return from.Equals(to) || (from.id() == Id::INT32 && to.id() == Id::INT64) ||
         (from.id() == Id::FLOAT && to.id() == Id::DOUBLE);
}

Schema assign_field_ids(const arrow::Schema& columns, const arrow::Schema& previous, int& last_id) {
  arrow::FieldVector fields;
  for (const auto& column : columns.fields()) {
    const auto old = previous.GetFieldByName(column->name());
    const bool stays = old && reads_as(*old->type(), *column->type());
    fields.push_back(with_ids(*column, stays ? old : nullptr, last_id));
  }
  return arrow::schema(std::move(fields));
}

Json schema_to_json(const arrow::Schema& schema, int schema_id) {
  return {{"type", "struct"}, {"schema-id", schema_id}, {"fields", fields_to_json(schema.fields())}};
}

Result<Schema> schema_from_json(const Json& json) {
  return catching([&]() -> Result<Schema> { return arrow::schema(TG_TRY(fields_from_json(json.at("fields")))); });
}

}  // namespace tidegate::iceberg
