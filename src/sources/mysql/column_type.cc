#include "sources/mysql/column_type.h"

#include <arrow/type.h>

#include <map>

#include "base/decimal.h"

namespace tidegate::mysql {
namespace {

// From ('a','it''s','back\\slash').
Names parse_labels(std::string_view list) {
  Names labels;
  bool inside = false;
  for (size_t i = 0; i < list.size(); ++i) {
    const char c = list[i];
    const char next = i + 1 < list.size() ? list[i + 1] : '\0';
    if (!inside) {
      inside = c == '\'';
      if (inside) labels.emplace_back();
    } else if (c == '\\' || (c == '\'' && next == '\'')) {
      labels.back() += next == 'n' ? '\n' : next == 'r' ? '\r' : next == '0' ? '\0' : next;
      ++i;
    } else if (c == '\'') {
      inside = false;
    } else {
      labels.back() += c;
    }
  }
  return labels;
}

}  // namespace

ColumnType ColumnType::parse(std::string_view declared) {
  static const std::map<std::string_view, std::pair<Kind, int>> kinds{
      {"tinyint", {Kind::integer, 1}},   {"smallint", {Kind::integer, 2}},
      {"mediumint", {Kind::integer, 3}}, {"int", {Kind::integer, 4}},
      {"bigint", {Kind::integer, 8}},    {"year", {Kind::year, 0}},
      {"bit", {Kind::bit, 0}},           {"float", {Kind::float32, 0}},
      {"double", {Kind::float64, 0}},    {"decimal", {Kind::decimal, 0}},
      {"date", {Kind::date, 0}},         {"datetime", {Kind::datetime, 0}},
      {"time", {Kind::time, 0}},         {"timestamp", {Kind::timestamp, 0}},
      {"json", {Kind::json, 0}},         {"enum", {Kind::enumeration, 0}},
      {"set", {Kind::set, 0}},           {"uuid", {Kind::uuid, 16}},
      {"inet4", {Kind::inet, 4}},        {"inet6", {Kind::inet, 16}}};
  ColumnType type;
  const std::string_view name = declared.substr(0, declared.find_first_of("( "));
  const size_t close = declared.rfind(')');
  const bool has_arguments = close != std::string_view::npos && declared[name.size()] == '(';
  const std::string_view arguments = has_arguments ? declared.substr(name.size() + 1, close - name.size() - 1) : "";
  const std::string_view tail = declared.substr(has_arguments ? close : name.size());

  constexpr std::string_view lead = " character set ";
  if (tail.contains(lead)) type.charset_name = tail.substr(tail.find(lead) + lead.size());
  if (auto charset = Charset::unicode(type.charset_name)) type.charset = std::make_shared<Charset>(*std::move(charset));
  if (const auto known = kinds.find(name); known != kinds.end()) {
    std::tie(type.kind, type.size) = known->second;
  } else if (!type.charset_name.empty() && type.charset_name != "binary") {
    type.kind = Kind::text;
  }
  type.is_unsigned = tail.contains(" unsigned");

  const std::vector<std::string_view> parts = split(arguments, ',');
  const auto argument = [&](size_t i) {
    return i < parts.size() ? static_cast<int>(parse_integer(parts[i]).value_or(0)) : 0;
  };
  if (type.kind == Kind::enumeration || type.kind == Kind::set) type.labels = parse_labels(arguments);
  if (type.kind == Kind::bit || type.kind == Kind::decimal || name == "binary") type.size = argument(0);
  if (type.kind == Kind::decimal) type.scale = argument(1);
  if (type.kind == Kind::datetime || type.kind == Kind::timestamp || type.kind == Kind::time) type.scale = argument(0);
  return type;
}

Type ColumnType::lake_type() const {
  const auto holding = [](int bits) {
    return bits < 32 ? arrow::int32() : bits < 64 ? arrow::int64() : arrow::decimal128(20, 0);
  };
  switch (kind) {
    case Kind::integer: return holding(8 * size - (is_unsigned ? 0 : 1));
    case Kind::bit: return holding(size);
    case Kind::year: return arrow::int32();
    case Kind::float32: return arrow::float32();
    case Kind::float64: return arrow::float64();
    case Kind::decimal: return size < 1 || size > max_decimal_digits ? arrow::utf8() : arrow::decimal128(size, scale);
    case Kind::date: return arrow::date32();
    case Kind::datetime: return timestamp_type();
    case Kind::timestamp: return timestamptz_type();
    case Kind::time: return time_type();
    case Kind::binary: return arrow::binary();
    case Kind::uuid: return uuid_type();
    default: return arrow::utf8();
  }
}

bool ColumnType::is_in_doubt(std::string_view label) const {
  if (charset_name.empty() || charset_name == "binary") return true;
  const bool reaches_far = charset_name == "utf8mb4" || charset_name.starts_with("utf16") || charset_name == "utf32" ||
                           charset_name == "gb18030";
  return reaches_far && label.contains('?');
}

}  // namespace tidegate::mysql
