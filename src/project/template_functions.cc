#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>

#include "project/template_tree.h"

namespace tidegate {
namespace {

using Value = TemplateValue;
using Trust = Value::Trust;
using Arguments = std::span<const Value>;

struct Function {
  size_t least;  // Arguments.
  size_t most;
  std::function<Result<Value>(Arguments)> call;
};

constexpr size_t any = SIZE_MAX;

Value sql(std::string_view text) { return {text, Trust::sql}; }

Value derived(Json json, Arguments from) {
  return {std::move(json), std::ranges::contains(from, Trust::data, &Value::trust) ? Trust::data : Trust::own};
}

// The template's own string, as the frame that other values are put into.
Value as_frame(const Value& value) { return value.trust == Trust::data ? value : sql(value.text()); }

Value put_together(std::vector<Value> parts) {
  std::string text;
  for (const Value& part : parts) text += part.text();
  Value whole = derived(text, parts);
  whole.parts = std::move(parts);
  return whole;
}

Value enclosed(const Value& value, std::string_view mark) {
  return put_together({sql(mark), {value.json, value.trust}, sql(mark)});
}

Result<std::vector<Value>> items_of(const Value& list) {
  if (!list.json.is_array()) return fail("it needs a list");
  std::vector<Value> items;
  for (const Json& item : list.json) items.push_back({item, list.trust});
  return items;
}

Value joined(const std::vector<Value>& items, const Value& separator) {
  std::vector<Value> parts;
  for (const Value& item : items) {
    if (!parts.empty()) parts.push_back(separator);
    parts.push_back(item);
  }
  return put_together(std::move(parts));
}

Result<int64_t> whole(const Value& value) {
  const auto number = parse_integer(value.text());
  return number ? Result<int64_t>(*number) : fail(quote(value.text()) + " is not a whole number");
}

Result<Value> formatted(Arguments a) {
  const std::string format = a[0].text();
  const auto frame = [&](size_t from, size_t to) { return as_frame({format.substr(from, to - from), a[0].trust}); };
  std::vector<Value> parts;
  size_t next = 1;
  size_t from = 0;
  for (size_t at = 0; (at = format.find('%', from)) != std::string::npos;) {
    parts.push_back(frame(from, at));
    const size_t verb = std::min(format.find_first_not_of("0123456789", at + 1), format.size());
    const std::string width = format.substr(at + 1, verb - at - 1);
    from = std::min(verb + 1, format.size());
    if (format[verb] == '%') {
      parts.push_back(sql("%"));
    } else if (next == a.size() || !std::string_view("svdq").contains(format[verb]) ||
               (!width.empty() && (format[verb] != 'd' || width.size() > 2))) {
      return fail("it takes %s, %v, %q, %d and %02d, and a value for each");
    } else if (format[verb] == 'd') {
      parts.push_back({fmt::format(fmt::runtime("{:" + width + "d}"), TG_TRY(whole(a[next++]))), Trust::data});
    } else {
      parts.push_back(format[verb] == 'q' ? enclosed(a[next], "\"") : a[next]);
      ++next;
    }
  }
  parts.push_back(frame(from, format.size()));
  return put_together(std::move(parts));
}

Result<Value> replaced(Arguments a) {
  const std::string old = a[0].text();
  if (old == "'" && a[1].text() == "''") return a[2];  // Printing does that.
  if (old.empty()) return fail("it cannot replace nothing");
  const std::string text = a[2].text();
  std::string out;
  size_t from = 0;
  for (size_t at = 0; (at = text.find(old, from)) != std::string::npos && out.size() <= size_t{64} << 20;
       from = at + old.size())
    out.append(text, from, at - from).append(a[1].text());
  return derived(out.append(text, from), a);
}

Result<Value> indexed(Arguments a) {
  Json at = a[0].json;
  for (const Value& key : a.subspan(1)) {
    const bool is_there =
        at.is_array() ? std::cmp_less(static_cast<size_t>(TG_TRY(whole(key))), at.size()) : at.contains(key.text());
    if (!is_there) return fail("there is no " + quote(key.text()));
    at = Json(at.is_array() ? at[TG_TRY(whole(key))] : at[key.text()]);
  }
  return Value{at, a[0].trust};
}

Result<Value> split_list(Arguments a) {
  if (a[0].text().size() != 1) return fail("it splits at one character");
  const std::string text = a[1].text();
  return derived(split(text, a[0].text()[0]), a);
}

Result<Value> sql_list(Arguments a) {
  std::vector<Value> items = TG_TRY(items_of(a[0]));
  for (Value& item : items) {
    if (item.json.is_string()) item = enclosed(item, "'");
  }
  return put_together({sql("("), joined(items, sql(", ")), sql(")")});
}

Function of_text(size_t count, std::function<Json(const std::string& last, const std::string& first)> change) {
  return {count, count,
          [change = std::move(change)](Arguments a) { return derived(change(a.back().text(), a[0].text()), a); }};
}

template <typename Compare>
Function comparing(Compare holds) {
  return {2, 2, [=](Arguments a) -> Result<Value> {
            const bool are_alike = a[0].json.is_number() ? a[1].json.is_number() : a[0].json.type() == a[1].json.type();
            return are_alike ? Result<Value>(Value{holds(a[0].json, a[1].json)})
                             : fail("it cannot compare text with a number");
          }};
}

Function adding(int sign) {
  return {2, 2, [=](Arguments a) -> Result<Value> {
            int64_t sum = 0;
            const int64_t left = TG_TRY(whole(a[0]));
            const int64_t right = TG_TRY(whole(a[1]));
            const bool overflows =
                sign > 0 ? __builtin_add_overflow(left, right, &sum) : __builtin_sub_overflow(left, right, &sum);
            return overflows ? fail("the result is too large") : Result<Value>(Value{sum, Trust::data});
          }};
}

const std::map<std::string, Function>& functions() {
  using Text = const std::string&;
  const auto last_of = [](Arguments a) { return a.back(); };  // The renderer stops at the one that decides.
  const auto capitals = [](Text text, Text) { return upper(text); };
  static const std::map<std::string, Function> all{
      {"and", {1, any, last_of}},
      {"or", {1, any, last_of}},
      {"not", {1, 1, [](Arguments a) { return Value{!a[0].is_true()}; }}},
      {"empty", {1, 1, [](Arguments a) { return Value{!a[0].is_true()}; }}},
      {"default", {2, 2, [](Arguments a) { return a[a[1].is_true() ? 1 : 0]; }}},
      {"eq", {2, any, [](Arguments a) { return Value{std::ranges::contains(a.subspan(1), a[0].json, &Value::json)}; }}},
      {"ne", {2, 2, [](Arguments a) { return Value{a[0].json != a[1].json}; }}},
      {"lt", comparing(std::less())},
      {"le", comparing(std::less_equal())},
      {"gt", comparing(std::greater())},
      {"ge", comparing(std::greater_equal())},
      {"add", adding(1)},
      {"sub", adding(-1)},
      {"int", {1, 1, [](Arguments a) -> Result<Value> { return Value{TG_TRY(whole(a[0])), Trust::data}; }}},
      {"len", {1, 1, [](Arguments a) { return Value{a[0].json.is_string() ? a[0].text().size() : a[0].json.size()}; }}},
      {"index", {2, any, indexed}},
      {"printf", {1, any, formatted}},
      {"replace", {3, 3, replaced}},
      {"splitList", {2, 2, split_list}},
      {"as_sql_list", {1, 1, sql_list}},
      {"join", {2, 2, [](Arguments a) -> Result<Value> { return joined(TG_TRY(items_of(a[1])), as_frame(a[0])); }}},
      {"squote", {1, 1, [](Arguments a) { return enclosed(a[0], "'"); }}},
      {"quote", {1, 1, [](Arguments a) { return enclosed(a[0], "\""); }}},
      {"ref", {1, 1, [](Arguments a) { return enclosed(a[0], "\""); }}},
      {"toString", of_text(1, [](Text text, Text) { return text; })},
      {"lower", of_text(1, [](Text text, Text) { return lower(text); })},
      {"upper", of_text(1, capitals)},
      {"trim", of_text(1, [](Text text, Text) { return trim(text); })},
      {"base", of_text(1, [](Text text, Text) { return text.substr(text.rfind('/') + 1); })},
      {"dir", of_text(1, [](Text text, Text) { return text.contains('/') ? text.substr(0, text.rfind('/')) : "."; })},
      {"contains", of_text(2, [](Text text, Text part) { return text.contains(part); })},
      {"hasPrefix", of_text(2, [](Text text, Text part) { return text.starts_with(part); })},
      {"hasSuffix", of_text(2, [](Text text, Text part) { return text.ends_with(part); })},
      {"trimPrefix",
       of_text(2, [](Text text, Text part) { return text.substr(text.starts_with(part) ? part.size() : 0); })},
      {"trimSuffix",
       of_text(2, [](Text text,
                     Text part) { return text.substr(0, text.size() - (text.ends_with(part) ? part.size() : 0)); })},
  };
  return all;
}

}  // namespace

std::string TemplateValue::text() const { return json.is_string() ? json.get<std::string>() : compact_json(json); }

bool TemplateValue::is_true() const {
  if (json.is_boolean()) return json.get<bool>();
  return json.is_number() ? json != 0 : json.is_string() ? !json.get_ref<const std::string&>().empty() : !json.empty();
}

Names template_function_names() {
  Names names;
  for (const auto& [name, function] : functions()) names.push_back(name);
  return names;
}

Result<TemplateValue> call_template_function(const std::string& name, std::span<const TemplateValue> arguments) {
  const auto found = functions().find(name);
  if (found == functions().end() || arguments.size() < found->second.least || arguments.size() > found->second.most)
    return fail(fmt::format("{} cannot take {}", name, counted(std::ssize(arguments), "value")));
  return within(name, found->second.call(arguments));
}

}  // namespace tidegate
