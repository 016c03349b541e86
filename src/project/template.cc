#include "project/template.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/moment.h"
#include "project/template_tree.h"

namespace tidegate {
namespace {

using namespace std::string_view_literals;
using Node = TemplateNode;
using Term = TemplateTerm;

constexpr int most_levels = 100;
constexpr size_t none = std::string_view::npos;

bool is_letter(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || (c & 0x80) != 0; }
bool is_space(char c) { return " \t\r\n"sv.contains(c); }

}  // namespace

class TemplateParser {
 public:
  TemplateParser(Template& result, const Variables& variables, const Json& constants)
      : result_(result),
        variables_(variables),
        constants_(constants),
        rest_(result.text_),
        line_(result.origin_.line) {}

  Result<void> parse() {
    TemplateTree tree{.constants = constants_};
    if (const std::string ending = TG_TRY(nodes(tree.nodes)); !ending.empty())
      return wrong(fmt::format("this {{{{ {} }}}} follows no {{{{ if }}}}", ending));
    result_.tree_ = std::make_shared<TemplateTree>(std::move(tree));
    return {};
  }

 private:
  std::unexpected<Error> wrong(const std::string& problem, std::string hint = "templates are Go's, as in Rill") const {
    return fail(ErrorKind::config, fmt::format("{}:{}: {}", result_.origin_.file, line_, problem), std::move(hint));
  }

  std::string_view skip(size_t count) {
    const std::string_view skipped = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(skipped, '\n'));
    rest_.remove_prefix(skipped.size());
    return skipped;
  }

  std::string_view skip_while(bool (*wanted)(char)) {
    return skip(std::ranges::find_if_not(rest_, wanted) - rest_.begin());
  }

  bool take(std::string_view mark) {
    skip_while(is_space);
    const bool found = rest_.starts_with(mark) &&
                       (!is_letter(mark[0]) || rest_.size() == mark.size() || !is_letter(rest_[mark.size()]));
    if (found) skip(mark.size());
    return found;
  }

  Result<void> close() {
    const bool trims = take("-}}");
    if (!trims && !take("}}"))
      return wrong(rest_.empty() ? "a {{ is never closed" : "}} is expected before " + quote(utf8_prefix(rest_, 12)));
    if (trims) skip_while(is_space);
    return {};
  }

  // The length of the ${NAME}, ${NAME:-default} or ${moment(...)} that starts `text`, or 0. SQL has other uses for a
  // dollar sign. What else names a session is meant for us too, and must not be left in the SQL as it is.
  size_t variable_length(std::string_view text) const {
    if (!text.starts_with("${")) return 0;
    const size_t name = std::find_if_not(text.begin() + 2, text.end(), is_letter) - text.begin();
    const bool is_one = name > 2 && (text[2] < '0' || text[2] > '9') &&
                        (text.substr(name).starts_with('}') || text.substr(name).starts_with(":-"));
    const std::string_view line = text.substr(2, text.find_first_of("}\n") - 2);
    const bool is_ours = is_moment_chain(line) || line.contains("session_") || line.contains("last_results.") ||
                         variables_.given().contains(std::string(line));
    return is_one || is_ours ? text.find('}') + 1 : 0;
  }

  bool opens_with_trim() const { return rest_.starts_with("{{-") && rest_.size() > 3 && is_space(rest_[3]); }

  void take_text(std::vector<Node>& into) {
    size_t end = 0;
    while ((end = rest_.find_first_of("{$", end)) != none && !rest_.substr(end).starts_with("{{") &&
           variable_length(rest_.substr(end)) == 0)
      ++end;
    Node node{.line = line_};
    node.text = skip(end);
    const bool trims = opens_with_trim();
    while (trims && !node.text.empty() && is_space(node.text.back())) node.text.pop_back();
    result_.outline_ += node.text;
    into.push_back(std::move(node));
  }

  // What a session or a workflow gives is no part of a model's definition, and the latter may come from data.
  Term filled_in(const std::string& written) {
    const Result<std::string> value = variables_.expand(written);
    const std::string name = written.substr(2, written.find_first_of(":}") - 2);
    Term term = !value ? Term{.kind = Term::Kind::failure, .value = value.error().hint, .name = value.error().message}
                : variables_.given().contains(name) ? given(*value)
                : Variables::uses_session(written)  ? Term{.value = *value}
                                                    : variable(name, value);
    result_.outline_ += value && term.trust == TemplateValue::Trust::own ? *value : "_";
    return term;
  }

  static Term given(const std::string& value) {
    const bool is_name = !value.empty() && std::ranges::all_of(value, [](char c) { return is_letter(c) || c == '.'; });
    return {.value = value, .trust = is_name ? TemplateValue::Trust::own : TemplateValue::Trust::data};
  }

  // Up to an `else` or an `end`, which it gives, or to the end of the text.
  Result<std::string> nodes(std::vector<Node>& into) {
    for (take_text(into); !rest_.empty(); take_text(into)) {
      if (const size_t length = variable_length(rest_); length > 0) {
        into.push_back({.kind = Node::Kind::print, .line = line_, .term = filled_in(std::string(skip(length)))});
        continue;
      }
      skip(opens_with_trim() ? 3 : 2);
      if (take("/*")) {
        skip(rest_.find("*/"));
        take("*/");
        TG_TRY(close());
      } else if (take("end")) {
        TG_TRY(close());
        return "end";
      } else if (take("else")) {
        result_.outline_ += ", ";  // In a FROM, what follows is a table too.
        return "else";
      } else {
        into.push_back(TG_TRY(action()));
      }
    }
    return "";
  }

  Result<Node> action() {
    if (++depth_ > most_levels) return wrong("this is nested more than 100 deep");
    Node node{.line = line_};
    node.kind = take("if")      ? Node::Kind::branch
                : take("with")  ? Node::Kind::with
                : take("range") ? Node::Kind::range
                                : Node::Kind::print;
    take_variables(node);
    node.term = TG_TRY(pipeline());
    TG_TRY(close());
    if (node.kind == Node::Kind::print && !node.variables.empty()) node.kind = Node::Kind::assign;
    if (node.kind == Node::Kind::print) result_.outline_ += outline_of(node.term);
    if (node.kind != Node::Kind::print && node.kind != Node::Kind::assign) TG_TRY(blocks(node));
    --depth_;
    return node;
  }

  std::string outline_of(const Term& term) const {
    if (term.path == Names{"self", "name"} && constants_.contains("self")) return constants_.at("self").at("name");
    const bool is_ref = term.name == "ref" && term.arguments.size() == 1 && term.arguments[0].value.is_string();
    if (is_ref) return enclose(term.arguments[0].value.get<std::string>(), '"');
    return term.kind == Term::Kind::constant && term.value.is_string() ? term.value.get<std::string>() : "_";
  }

  Result<void> blocks(Node& node) {
    std::string ending = TG_TRY(nodes(node.body));
    if (ending == "else") {
      skip_while(is_space);
      if (rest_.starts_with("if") || rest_.starts_with("with")) {
        node.otherwise.push_back(TG_TRY(action()));
        return {};
      }
      TG_TRY(close());
      ending = TG_TRY(nodes(node.otherwise));
    }
    if (ending == "end") return {};
    line_ = node.line;
    return wrong("what starts here has no {{ end }}");
  }

  // "$x :=", "$i, $x :=" or "$x =".
  void take_variables(Node& node) {
    const auto [rest, line] = std::pair(rest_, line_);
    while ((node.variables.empty() || take(",")) && take("$"))
      node.variables.push_back("$" + std::string(skip_while(is_letter)));
    node.declares = !node.variables.empty() && take(":=");
    if (node.declares || (!node.variables.empty() && take("="))) return;
    node.variables.clear();
    rest_ = rest;
    line_ = line;
  }

  Result<Term> pipeline() {
    std::optional<Term> piped;
    const int depth = depth_;
    do {
      if (++depth_ > most_levels) return wrong("this is nested more than 100 deep");
      Term term = TG_TRY(operand());
      const bool takes_arguments = term.kind == Term::Kind::call && term.arguments.empty();
      while (takes_arguments && has_operand()) term.arguments.push_back(TG_TRY(operand()));
      if (piped && !takes_arguments) return wrong("only a function can follow |");
      if (piped) term.arguments.push_back(*std::move(piped));
      piped = term.kind == Term::Kind::call && term.name == "env" ? TG_TRY(env_call(term)) : std::move(term);
    } while (take("|"));
    depth_ = depth;
    return *std::move(piped);
  }

  bool has_operand() {
    skip_while(is_space);
    return !rest_.empty() && !"|)}"sv.contains(rest_[0]) && !rest_.starts_with("-}}");
  }

  Result<Term> operand() {
    if (!has_operand()) return wrong("a value is missing here");
    if (take("(")) {
      Term inner = TG_TRY(pipeline());
      return take(")") ? Result<Term>(std::move(inner)) : wrong("a ( is never closed");
    }
    if (rest_[0] == '"' || rest_[0] == '`') return string();
    if (rest_[0] == '.' || rest_[0] == '$') return field();
    const std::string word(skip_while([](char c) { return is_letter(c) || c == '-' || c == '.'; }));
    if (const Result<Json> json = parse_json(word == "nil" ? "null" : word)) return Term{.value = *json};
    if (word == "dev" || word == "prod") return Term{.value = constants_.at("environment") == word};
    result_.depends_on_earlier_runs_ = result_.depends_on_earlier_runs_ || word == "incremental";
    const Names known = template_function_names();
    if (word == "incremental" || word == "env" || std::ranges::contains(known, word))
      return Term{.kind = Term::Kind::call, .name = word};
    if (word.empty())
      return wrong(quote(utf8_prefix(rest_, 12)) + " is not expected here", R"(write {{ "{{" }} for two braces)");
    return wrong("this version has no template function " + quote(word), suggest(word, known, "do that in SQL"));
  }

  Result<Term> string() {
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[0] == '"' && rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) return wrong("a quote is never closed");
    const std::string_view written = skip(end + 1);
    if (written[0] == '`') return Term{.value = written.substr(1, written.size() - 2)};
    const Result<Json> json = parse_json(written);
    return json ? Result<Term>(Term{.value = *json})
                : wrong("this string has an escape that is not known, or a line break");
  }

  Result<Term> field() {
    Term term{.kind = Term::Kind::field, .name = "."};
    if (take("$")) term.name = "$" + std::string(skip_while(is_letter));
    while (rest_.starts_with('.')) {
      skip(1);
      if (const std::string_view name = skip_while(is_letter); !name.empty()) term.path.emplace_back(name);
    }
    if (term.name.size() > 1 || term.path.empty()) return term;
    if (term.path[0] == "split") term.path[0] = "partition";
    if (term.path[0] == "state" || term.path[0] == "incremental") result_.depends_on_earlier_runs_ = true;
    const bool is_variable = term.path.size() > 1 && (term.path[0] == "env" || term.path[0] == "vars");
    return is_variable ? env(join(std::span(term.path).subspan(1), ".")) : term;
  }

  Result<Term> env_call(const Term& call) {
    if (call.arguments.size() != 1 || !call.arguments[0].value.is_string())
      return wrong("env takes one name, in quotes");
    return env(call.arguments[0].value.get<std::string>());
  }

  // A shell's variables have capitals, and no dots.
  Term env(const std::string& name) {
    if (variables_.given().contains(name)) return given(variables_.given().at(name));
    std::string capitals = upper(name);
    std::ranges::replace(capitals, '.', '_');
    for (const std::string& spelled : {name, lower(name), capitals}) {
      if (const auto value = variables_.find(spelled)) return variable(name, *value);
    }
    return variable(name, fail(fmt::format("the variable {} is not set", printable(name))));
  }

  Term variable(const std::string& name, const Result<std::string>& value) {
    if (!value)
      return {.kind = Term::Kind::failure,
              .value = "export it, or put it in the project's .env",
              .name = value.error().message};
    return {.value = result_.variables_[name] = *value};
  }

  Template& result_;
  const Variables& variables_;
  const Json& constants_;
  std::string_view rest_;
  int line_;
  int depth_ = 0;
};

Result<Template> Template::parse(const std::string& text, Origin origin, const Variables& variables,
                                 const Json& constants) {
  Template result;
  result.text_ = text;
  result.origin_ = std::move(origin);
  TG_TRY(TemplateParser(result, variables, constants).parse());
  return result;
}

}  // namespace tidegate
