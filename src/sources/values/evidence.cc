#include "sources/values/evidence.h"

#include <arrow/type.h>

#include <algorithm>
#include <set>

#include "base/decimal.h"
#include "base/text.h"
#include "base/time.h"
#include "sources/parse_value.h"
#include "sources/values/json_tape.h"

namespace tidegate {
namespace {

constexpr auto is_digit = [](char c) { return c >= '0' && c <= '9'; };

// A quick look, which most values pass. One that does not may still have nothing to teach.
[[gnu::always_inline]] inline bool plainly_covers(const Evidence& known, int whole_digits, const JsonValue& value) {
  if (value.is_null()) return known.has(Evidence::null);
  if (known.has(Evidence::json | Evidence::text)) return true;
  if (value.is_nested()) return false;
  if (known.has(Evidence::stated) && !known.has(Evidence::integer | Evidence::fraction)) return true;
  return value.small >= 0 && known.has(Evidence::integer) && std::ssize(value.text) <= whole_digits;
}

bool raise(int& most, int64_t count) {
  const auto capped = static_cast<int>(std::min<int64_t>(count, max_decimal_digits + 1));
  return std::exchange(most, std::max(most, capped)) != most;
}

}  // namespace

Evidence::Kind kind_of_iso(std::string_view text, bool zoned) {
  if (text.size() < 8 || !is_digit(text[0])) return Evidence::text;
  if (text[2] == ':') return parse_time_of_day(text) ? Evidence::time : Evidence::text;
  const auto parsed = text[4] == '-' ? parse_timestamp(text) : std::nullopt;
  if (!parsed || parsed->time < earliest_time || parsed->time > latest_time) return Evidence::text;
  return text.size() == 10 ? Evidence::date : parsed->has_offset || zoned ? Evidence::instant : Evidence::timestamp;
}

Evidence Evidence::of(const arrow::DataType& type) {
  using Id = arrow::Type;
  Evidence evidence;
  switch (type.id()) {
    case Id::NA: return evidence;
    case Id::LIST:
    case Id::STRUCT:
      evidence.see(type.id() == Id::LIST ? list : object);
      for (const auto& member : type.fields())
        evidence.field(type.id() == Id::LIST ? "" : member->name()) = of(*member->type());
      return evidence;
    case Id::BOOL: evidence = Evidence(boolean); break;
    case Id::INT32: evidence = Evidence(integer, 10); break;
    case Id::INT64: evidence = Evidence(integer, 19); break;
    case Id::FLOAT:
    case Id::DOUBLE: evidence = Evidence(fraction | non_finite); break;
    case Id::DECIMAL128: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(type);
      evidence = Evidence(fraction | exact, decimal.precision() - decimal.scale(), decimal.scale());
      break;
    }
    case Id::DATE32: evidence = Evidence(date); break;
    case Id::TIME64: evidence = Evidence(time); break;
    case Id::TIMESTAMP: evidence = Evidence(type.Equals(timestamp_type()) ? timestamp : instant); break;
    default: evidence = Evidence(text);
  }
  evidence.declared_ = std::const_pointer_cast<arrow::DataType>(type.shared_from_this());
  return evidence;
}

Type Evidence::number_type() const {
  if (!has(fraction | non_finite | beyond_long | exact)) return arrow::int64();
  if (!has(exact | wide_whole) && has(fraction | non_finite)) return arrow::float64();
  if (has(non_finite) || whole_ + scale_ > max_decimal_digits) return arrow::utf8();
  return arrow::decimal128(max_decimal_digits, scale_);
}

// SQL could not tell members apart whose names differ only in case.
Type Evidence::struct_type(int level) const {
  arrow::FieldVector members;
  std::set<std::string> names{""};
  for (const auto& [name, evidence] : fields_) {
    if (!names.insert(lower(name)).second) return arrow::utf8();
    members.push_back(arrow::field(name, evidence.type_at(level + 1)));
  }
  return members.empty() || members.size() > most_members ? arrow::utf8() : arrow::struct_(members);
}

Type Evidence::type_at(int level) const {
  if (declared_) return declared_;
  const uint32_t kinds = kinds_ & values;
  if (kinds != 0 && (kinds & ~(integer | fraction)) == 0) return number_type();
  if (has(non_finite)) return arrow::utf8();
  if (kinds == boolean) return arrow::boolean();
  if (kinds == date) return arrow::date32();
  if (kinds == time) return time_type();
  if ((kinds | date) == (timestamp | date)) return timestamp_type();
  if (kinds == instant || (kinds == (instant | date) && has(in_a_zone))) return timestamptz_type();
  if (level == most_levels) return arrow::utf8();
  if (kinds == object) return struct_type(level);
  if (kinds == list) return list_of(fields_.empty() ? arrow::utf8() : fields_[0].evidence.type_at(level + 1));
  return arrow::utf8();
}

bool Evidence::see_number(std::string_view number) {
  const std::string_view digits = number.substr(number.starts_with('-') ? 1 : 0);
  const size_t point = std::ranges::find_if_not(digits, is_digit) - digits.begin();
  const bool is_whole = point == digits.size() && point > 0;
  uint32_t kinds = is_whole ? integer : fraction;
  auto whole = static_cast<int64_t>(point);
  int64_t scale = is_whole ? 0 : std::ssize(digits) - whole - 1;
  const bool is_plain = is_whole || (point > 0 && scale > 0 && digits[point] == '.' &&
                                     std::ranges::all_of(digits.substr(point + 1), is_digit));
  const bool is_known = is_whole && whole < 19 && has(wide_whole);
  if (is_plain && (whole + scale <= digits_of_a_double || is_known)) {
    for (size_t end = digits.size(); scale > 0 && digits[--end] == '0';) --scale;
  } else if (const auto parsed = ExactNumber::parse(number)) {
    whole = std::ssize(parsed->digits) + parsed->exponent;
    scale = -parsed->exponent;
    if (!fits_a_double(number)) kinds |= is_whole ? wide_whole : exact;
    if (is_whole && !parse_integer(number)) kinds |= beyond_long;
  } else {
    return see(non_finite);
  }
  const bool is_wider = raise(whole_, whole);
  const bool is_finer = raise(scale_, scale);
  return see(kinds) || is_wider || is_finer;
}

bool Evidence::see(const JsonValue& value, bool zoned) {
  if (plainly_covers(*this, whole_, value)) return false;
  if (value.is_null()) return see(null);
  if (value.is_nested() && has(stated) && !has(value.kind == JsonValue::Kind::object ? object : list)) return false;
  switch (value.kind) {
    case JsonValue::Kind::boolean: return !has(stated) && see(boolean);
    case JsonValue::Kind::number: {
      const bool is_wider = see_number(value.text);
      return see(value.text.back() > '9' ? fraction : 0U) || is_wider;
    }
    case JsonValue::Kind::string:
      if (!has(stated)) return see(kind_of_iso(value.text, zoned) | (zoned ? in_a_zone : 0U));
      return ExactNumber::parse(value.text) && see_number(value.text);
    case JsonValue::Kind::object:
      if (fields_.size() > most_members) return see(json);
      return see_members(value, zoned);
    default: {
      bool learnt = see(list);
      for (const JsonValue& item : value) learnt |= element().see(item, zoned);
      return learnt;
    }
  }
}

bool Evidence::see_members(const JsonValue& record, bool zoned) {
  bool learnt = see(object);
  const size_t before = fields_.size();
  size_t count = before;
  size_t next = 0;  // Most records have their keys in one order.
  for (const JsonValue& member : record) {
    if (next >= count || !is_same_name(fields_[next].name, member.key)) [[unlikely]] {
      if (count > most_columns) break;
      next = place_of(member.key);
      count = fields_.size();
    }
    Evidence& known = fields_[next++].evidence;
    // `see` asks the same, but this spares most values the call.
    if (!plainly_covers(known, known.whole_, member)) learnt |= known.see(member, zoned);
  }
  return learnt || count != before;
}

void Evidence::add(const Evidence& other) {
  if (is_empty()) declared_ = other.declared_;
  if (!other.is_empty() && declared_ && !(other.declared_ && declared_->Equals(other.declared_))) declared_ = nullptr;
  kinds_ |= other.kinds_;
  raise(whole_, other.whole_);
  raise(scale_, other.scale_);
  for (const auto& [name, evidence] : other.fields_) field(name).add(evidence);
}

const Evidence* Evidence::find(std::string_view name) const {
  const auto place = places_.find(std::string(name));
  return place == places_.end() ? nullptr : &fields_[place->second].evidence;
}

size_t Evidence::place_of(std::string_view name) {
  const auto [place, is_new] = places_.try_emplace(std::string(name), fields_.size());
  if (is_new) fields_.push_back({.name = place->first});
  return place->second;
}

Evidence& Evidence::field(std::string_view name) {
  return fields_[!fields_.empty() && fields_[0].name == name ? 0 : place_of(name)].evidence;
}

// One flat list, each field after its parent, so that its depth does not add to that of what it is stored in.
Json Evidence::to_json() const {
  Json nodes = Json::array();
  const auto write = [&](this const auto& self, const std::string& name, const Evidence& node) -> void {
    const std::string declared = node.declared_ ? type_name(*node.declared_) : "";
    nodes.push_back(Json::array({name, node.kinds_, node.whole_, node.scale_, declared, node.fields_.size()}));
    for (const Field& member : node.fields_) self(member.name, member.evidence);
  };
  write("", *this);
  return nodes;
}

Result<Evidence> Evidence::from_json(const Json& stored) {
  size_t next = 0;
  const auto read = [&](this const auto& self, Evidence& parent) -> Result<void> {
    const Json& entry = stored.at(next++);
    Evidence& node = parent.field(entry.at(0).get<std::string>());
    node = Evidence(entry.at(1).get<uint32_t>(), entry.at(2).get<int>(), entry.at(3).get<int>());
    if (const auto name = entry.at(4).get<std::string>(); !name.empty()) node.declared_ = TG_TRY(parse_type(name));
    for (auto count = entry.at(5).get<size_t>(); count > 0; --count) TG_TRY(self(node));
    return {};
  };
  Evidence holder;
  TG_TRY(catching([&] { return read(holder); }));
  return std::move(holder.element());
}

}  // namespace tidegate
