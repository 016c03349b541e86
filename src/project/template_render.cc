#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/decimal.h"
#include "project/template.h"
#include "project/template_tree.h"
#include "sql/sql_text.h"

namespace tidegate {
namespace {

using Node = TemplateNode;
using Value = TemplateValue;

constexpr size_t most_bytes = size_t{64} << 20;
constexpr int64_t most_steps = 10'000'000;
constexpr std::array typed_literals{"date", "time", "timestamp", "timestamptz", "uuid"};

bool is_plain_name(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && std::ranges::all_of(split(text, '.'), [&](std::string_view part) {
    return !part.empty() && std::ranges::all_of(part, is_letter);
  });
}

class Renderer {
 public:
  Renderer(const Template::Origin& origin, const TemplateTree& tree, const Template::Scope& scope, bool is_sql)
      : origin_(origin), is_sql_(is_sql), incremental_(scope.incremental), line_(origin.line) {
    Json root = tree.constants;
    root["state"] = scope.state.is_null() ? Json::object() : scope.state;
    root["incremental"] = scope.incremental;
    if (!scope.partition.is_null()) root["partition"] = scope.partition;
    variables_.emplace_back("$", Value{root, Value::Trust::data});
    variables_.emplace_back(".", variables_[0].second);
  }

  Result<Template::Rendered> render(const TemplateTree& tree) && {
    out_.lines.push_back(line_);
    Result<void> done = catching([&] { return run(tree.nodes); });
    TG_TRY(within(fmt::format("{}:{}", origin_.file, line_), done));
    return std::move(out_);
  }

 private:
  Result<Value*> variable(const std::string& name) {
    for (auto& [own, value] : std::views::reverse(variables_)) {
      if (own == name) return &value;
    }
    return fail(fmt::format("the template has no variable {}", name));
  }

  Result<Value> field(const TemplateTerm& term) {
    const Value* start = TG_TRY(variable(term.name));
    if (term.path.empty()) return *start;
    const Json* at = &start->json;
    for (const std::string& name : term.path) {
      if (at->is_object() && at->contains(name)) {
        at = &at->at(name);
        continue;
      }
      Names known;
      for (const auto& member : at->items()) known.push_back(member.key());
      return fail(fmt::format("there is no .{}", printable(join(term.path, "."))),
                  known.empty() ? "put {{ if incremental }} round what uses the state"
                                : suggest(name, known, listing("there are", known)));
    }
    return Value{*at, start->trust};
  }

  Result<Value> evaluate(const TemplateTerm& term) {
    if (++steps_ > most_steps) return fail("the template takes more than ten million steps");
    if (term.kind == TemplateTerm::Kind::constant) return Value{term.value, term.trust};
    if (term.kind == TemplateTerm::Kind::failure) return fail(term.name, term.value.get<std::string>());
    if (term.kind == TemplateTerm::Kind::field) return field(term);
    if (term.name == "incremental") return Value{incremental_};
    std::vector<Value> arguments;
    for (const TemplateTerm& argument : term.arguments) {
      const bool holds = arguments.emplace_back(TG_TRY(evaluate(argument))).is_true();
      if (term.name == (holds ? "or" : "and")) break;
    }
    Value value = TG_TRY(call_template_function(term.name, arguments));
    if (value.json.is_string() && value.json.get_ref<const std::string&>().size() > most_bytes) return too_large();
    return value;
  }

  static std::unexpected<Error> too_large() { return fail("the template comes to more than 64 MiB"); }

  Result<void> append(std::string_view text, bool is_source = false) {
    // '{{ .partition.day }}' for NULL: the opening quote has been taken back.
    if (drops_quote_ && !text.empty()) {
      if (!text.starts_with('\'')) return null_in_text();
      text.remove_prefix(1);
      drops_quote_ = false;
    }
    if (out_.text.size() + text.size() > most_bytes) return too_large();
    for (const char c : text) {
      if (c == '\n') out_.lines.push_back(is_source ? ++line_ : line_);
    }
    out_.text += text;
    return {};
  }

  static std::unexpected<Error> null_in_text() {
    return fail("a value is NULL, and so cannot be part of a text",
                "test for it with {{ if }}, or give it a `default`");
  }

  Result<void> print_null(SqlPlace place) {
    if (place == SqlPlace::code || place == SqlPlace::comment) return append("NULL");
    if (place != SqlPlace::text || lexed_ + 1 != out_.text.size()) return null_in_text();
    out_.text.back() = ' ';
    // In DATE '...' the type goes behind it.
    const std::vector<SqlToken> tokens = sql_tokens(out_.text);
    const bool is_typed = !tokens.empty() && std::ranges::any_of(typed_literals, [&](std::string_view type) {
      return tokens.back().is(type);
    });
    if (is_typed) std::fill_n(out_.text.data() + tokens.back().start, tokens.back().end - tokens.back().start, ' ');
    TG_TRY(append(is_typed ? fmt::format("NULL::{} ", tokens.back().value) : "NULL "));
    drops_quote_ = true;
    return {};
  }

  Result<void> print(const Value& value) {
    for (const Value& part : value.parts) TG_TRY(print(part));
    if (!value.parts.empty()) return {};
    const std::string text = value.text();
    if (!is_sql_ || value.trust == Value::Trust::sql) return append(text);
    if (text.contains('\0')) return fail("a value holds a NUL character, which SQL cannot");
    const SqlPlace place = place_at_end(out_.text, lexed_);
    if (value.json.is_null()) return print_null(place);
    if (place == SqlPlace::code) {
      if (value.trust == Value::Trust::own || is_plain_name(text)) return append(text);
      return append(" " + (ExactNumber::parse(text) ? text : enclose(text, '\'')) + " ");
    }
    if (place == SqlPlace::comment) return append("_");
    if (place == SqlPlace::dollar_text && text.contains('$'))
      return fail("a value with a $ cannot stand between $$", "use single quotes");
    return append(doubled(text, place == SqlPlace::text             ? "'"
                                : place == SqlPlace::name           ? "\""
                                : place == SqlPlace::backslash_text ? "'\\"
                                                                    : ""));
  }

  Result<void> set(const Node& node, size_t index, const Value& value) {
    if (node.declares) variables_.emplace_back(node.variables[index], value);
    *TG_TRY(variable(node.variables[index])) = value;
    return {};
  }

  Result<void> run_range(const Node& node, const Value& over) {
    if (!over.json.is_structured() && !over.json.is_null()) return fail("range needs a list");
    int index = 0;
    for (const auto& [key, json] : over.json.items()) {
      const size_t outer = variables_.size();
      const Value item{json, over.trust};
      if (node.variables.size() > 1)
        TG_TRY(set(node, 0, {over.json.is_array() ? Json(index++) : Json(key), over.trust}));
      if (!node.variables.empty()) TG_TRY(set(node, node.variables.size() - 1, item));
      variables_.emplace_back(".", item);
      TG_TRY(run(node.body));
      variables_.resize(outer);
    }
    return over.json.empty() ? run(node.otherwise) : Result<void>();
  }

  Result<void> run(const Node& node) {
    line_ = node.line;
    if (node.kind == Node::Kind::text) return append(node.text, true);
    const Value value = TG_TRY(evaluate(node.term));
    if (node.kind == Node::Kind::print) return print(value);
    if (node.kind == Node::Kind::range) return run_range(node, value);
    const size_t outer = variables_.size();
    if (!node.variables.empty()) TG_TRY(set(node, 0, value));
    if (node.kind == Node::Kind::assign) return {};
    if (node.kind == Node::Kind::with && value.is_true()) variables_.emplace_back(".", value);
    TG_TRY(run(value.is_true() ? node.body : node.otherwise));
    variables_.resize(outer);
    return {};
  }

  Result<void> run(const std::vector<Node>& nodes) {
    if (++steps_ > most_steps) return fail("the template takes more than ten million steps");
    for (const Node& node : nodes) TG_TRY(run(node));
    return {};
  }

  const Template::Origin& origin_;
  bool is_sql_;
  bool incremental_;
  int line_;
  std::vector<std::pair<std::string, Value>> variables_;  // "." among them. The last of a name holds.
  Template::Rendered out_;
  size_t lexed_ = 0;
  bool drops_quote_ = false;
  int64_t steps_ = 0;
};

}  // namespace

Result<Template::Rendered> Template::render_sql(const Scope& scope) const {
  return Renderer(origin_, *tree_, scope, true).render(*tree_);
}

Result<std::string> Template::render_text(const Scope& scope) const {
  return TG_TRY(Renderer(origin_, *tree_, scope, false).render(*tree_)).text;
}

}  // namespace tidegate
