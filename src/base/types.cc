#include "base/types.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/decimal.h"
#include "base/text.h"

namespace tidegate {
namespace {

struct NamedType {
  Type type;
  Names names;  // Iceberg's first.
};

const std::vector<NamedType>& named_types() {
  static const std::vector<NamedType> types{
      {arrow::boolean(), {"boolean", "bool"}},
      {arrow::int32(), {"int", "integer"}},
      {arrow::int64(), {"long", "bigint"}},
      {arrow::float32(), {"float", "real"}},
      {arrow::float64(), {"double"}},
      {arrow::date32(), {"date"}},
      {time_type(), {"time"}},
      {timestamp_type(), {"timestamp", "datetime"}},
      {timestamptz_type(), {"timestamptz"}},
      {arrow::utf8(), {"string", "text", "varchar"}},
      {uuid_type(), {"uuid"}},
      {arrow::binary(), {"binary", "blob", "bytea"}},
  };
  return types;
}

Result<Type> parse_decimal(std::string_view name, std::string_view arguments) {
  const auto parts = split(arguments, ',');
  const int64_t precision = parse_integer(trim(parts[0])).value_or(-1);
  const int64_t scale = parts.size() > 1 ? parse_integer(trim(parts[1])).value_or(-1) : 0;
  if (parts.size() > 2 || precision < 1 || precision > max_decimal_digits || scale < 0 || scale > precision) {
    return fail(ErrorKind::config, fmt::format("{} is not a decimal type that Iceberg has", quote(name)),
                "write decimal(p,s) with p from 1 to 38 and s from 0 to p; string holds any number exactly");
  }
  return arrow::decimal128(static_cast<int>(precision), static_cast<int>(scale));
}

}  // namespace

Type time_type() { return arrow::time64(arrow::TimeUnit::MICRO); }
Type timestamp_type() { return arrow::timestamp(arrow::TimeUnit::MICRO); }
Type timestamptz_type() { return arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"); }
Type uuid_type() { return arrow::fixed_size_binary(16); }
Type list_of(const Type& element) { return arrow::list(arrow::field("element", element)); }

Type with_fields(const arrow::DataType& nested, arrow::FieldVector fields) {
  return nested.id() == arrow::Type::LIST ? arrow::list(std::move(fields[0])) : arrow::struct_(fields);
}

std::string type_name(const arrow::DataType& type) {
  if (type.id() == arrow::Type::LIST) return fmt::format("list<{}>", type_name(*type.field(0)->type()));
  if (type.id() == arrow::Type::STRUCT) {
    Names fields;
    for (const auto& field : type.fields())
      fields.push_back(printable(field->name()) + ": " + type_name(*field->type()));
    return fmt::format("struct<{}>", join(fields, ", "));
  }
  if (type.id() == arrow::Type::DECIMAL128) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(type);
    return fmt::format("decimal({},{})", decimal.precision(), decimal.scale());
  }
  for (const NamedType& known : named_types()) {
    if (known.type->Equals(type)) return known.names[0];
  }
  return type.ToString();
}

Result<Type> parse_type(std::string_view name) {
  const std::string spelled = lower(trim(name));
  if (const size_t open = spelled.find('('); open != std::string::npos && spelled.ends_with(')')) {
    const std::string_view head = trim(std::string_view(spelled).substr(0, open));
    if (head == "decimal" || head == "numeric") {
      return parse_decimal(name, std::string_view(spelled).substr(open + 1, spelled.size() - open - 2));
    }
  }
  Names names{"decimal(p,s)"};
  for (const NamedType& known : named_types()) {
    if (std::ranges::contains(known.names, spelled)) return known.type;
    names.push_back(known.names[0]);
  }
  return fail(ErrorKind::config, fmt::format("unknown type {}", quote(name)),
              suggest(name, names, listing("the types are", names)));
}

}  // namespace tidegate
