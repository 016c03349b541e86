#include "sources/singer/json_schema.h"

#include <algorithm>

#include "base/decimal.h"
#include "base/text.h"
#include "sources/values/value_rows.h"

namespace tidegate {
namespace {

using Kind = JsonValue::Kind;

constexpr int most_nodes = 200'000;
constexpr size_t most_levels = 40;
constexpr int usual_scale = 9;           // Where none is given. A value with more digits widens it.
constexpr int most_declared_scale = 18;  // A greater one is a tap's way of saying "any".

std::string_view text_of(const JsonValue& schema, std::string_view key) {
  const JsonValue* value = schema.find(key);
  return value != nullptr ? value->text : "";
}

Evidence stated(uint32_t kinds, int scale = 0) { return Evidence(kinds | Evidence::stated, 0, scale); }

Evidence number_of(const JsonValue& schema, bool is_decimal) {
  const auto step = ExactNumber::parse(text_of(schema, "multipleOf"));
  if (step && -step->exponent <= most_declared_scale)
    return stated(Evidence::fraction | Evidence::exact, static_cast<int>(std::max<int64_t>(-step->exponent, 0)));
  return step || is_decimal ? stated(Evidence::fraction | Evidence::exact, usual_scale) : stated(Evidence::fraction);
}

class SchemaReader {
 public:
  explicit SchemaReader(const JsonValue& root) : root_(root) {}

  bool is_too_large() const { return nodes_ > most_nodes; }

  // What it leaves open is found out from the values.
  Evidence read(const JsonValue& schema) {
    if (++nodes_ > most_nodes || open_.size() > most_levels || std::ranges::contains(open_, &schema)) return {};
    open_.push_back(&schema);
    Evidence all;
    bool is_said = false;
    if (const JsonValue* reference = schema.find("$ref")) {
      is_said = true;
      if (const JsonValue* target = resolve(reference->text)) all.add(read(*target));
    }
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      const JsonValue* choices = schema.find(key);
      if (choices == nullptr) continue;
      is_said = true;
      for (const JsonValue& choice : *choices) all.add(read(choice));
    }
    const std::vector<std::string_view> types = types_of(schema);
    for (const std::string_view type : types) all.add(of_type(schema, type));
    const bool is_recursive_list = std::ranges::contains(types, "array") && refers_to(schema.find("items"), schema);
    open_.pop_back();

    // The element of a Postgres array, which is a value or such an array again.
    if (is_recursive_list) return {};
    const bool is_mixed = all.has(Evidence::object | Evidence::list) && !all.holds_one_kind();
    const bool is_anything = !is_said && types.empty();
    return !open_.empty() && (is_mixed || is_anything || all.has(Evidence::json)) ? stated(Evidence::json) : all;
  }

 private:
  static std::vector<std::string_view> types_of(const JsonValue& schema) {
    const JsonValue* type = schema.find("type");
    if (type == nullptr) {
      if (schema.find("properties") != nullptr) return {"object"};
      return schema.find("format") != nullptr ? std::vector<std::string_view>{"string"}
                                              : std::vector<std::string_view>{};
    }
    if (type->kind == Kind::string) return {type->text};
    std::vector<std::string_view> types;
    for (const JsonValue& one : *type) types.push_back(one.text);
    return types;
  }

  const JsonValue* resolve(std::string_view reference) const {
    if (!reference.starts_with('#')) return nullptr;
    const JsonValue* at = &root_;
    for (const std::string_view step : split(reference.substr(1), '/')) {
      if (at != nullptr && !step.empty()) at = at->find(step);
    }
    return at;
  }

  bool refers_to(const JsonValue* from, const JsonValue& to) const {
    return from != nullptr && resolve(text_of(*from, "$ref")) == &to;
  }

  Evidence of_type(const JsonValue& schema, std::string_view type) {
    const std::string_view format = text_of(schema, "format");
    const bool is_decimal = format.ends_with("singer.decimal");
    if (type == "null") return {};
    if (type == "boolean") return stated(Evidence::boolean);
    if (type == "integer") return stated(Evidence::integer);
    if (type == "number" || (type == "string" && is_decimal)) return number_of(schema, is_decimal);
    if (type == "string") {
      if (format == "time") return Evidence(Evidence::time);  // Which becomes text if it has an offset.
      return stated(format == "date-time" ? Evidence::instant : format == "date" ? Evidence::date : Evidence::text);
    }
    if (type == "array") {
      Evidence list = stated(Evidence::list);
      const JsonValue* items = schema.find("items");
      list.element() = items != nullptr && items->kind == Kind::object ? read(*items) : stated(Evidence::json);
      return list;
    }
    const JsonValue* properties = schema.find("properties");
    if (type != "object" || properties == nullptr || properties->size == 1) return stated(Evidence::json);
    Evidence object = stated(Evidence::object);
    for (const JsonValue& property : *properties) object.field(property.key) = read(property);
    return object;
  }

  const JsonValue& root_;
  std::vector<const JsonValue*> open_;
  int nodes_ = 0;
};

}  // namespace

Result<Evidence> declared_columns(const JsonValue& schema) {
  SchemaReader reader(schema);
  const Evidence declared = reader.read(schema);
  if (reader.is_too_large())
    return fail("its schema has more than 200,000 parts", "select fewer of its fields in the tap");
  Evidence columns;
  for (const auto& [name, evidence] : declared.fields()) columns.field(name) = evidence;
  TG_TRY(check_width(columns));
  return columns;
}

}  // namespace tidegate
