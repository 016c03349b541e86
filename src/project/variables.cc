#include "project/variables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/moment.h"

namespace tidegate {
namespace {

bool is_name(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

bool is_reserved(std::string_view name) {
  for (const std::string_view prefix : {"last_executed_", "last_", "next_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name.starts_with("session_");
}

// It does not repeat what is there, which may be part of a password.
std::unexpected<Error> not_understood() {
  return fail(
      ErrorKind::config,
      "a ${ here does not start ${NAME}, ${NAME:-default} or ${moment(...)...}: no other JavaScript is understood",
      "write $$ for a dollar sign");
}

Names names_in_chain(std::string_view chain) {
  Names names = variables_of_moment(chain);
  if (chain.substr(chain.find('(')).starts_with("()")) names.emplace_back("session_time");
  return names;
}

// Nothing if a quote is left open or is followed by more than a comment.
std::optional<std::string> dotenv_value(std::string_view written) {
  const std::string_view text = trim(written);
  if (!text.starts_with('"') && !text.starts_with('\'')) {
    return std::string(trim(written.substr(0, std::min(written.find(" #"), written.find("\t#")))));
  }
  std::string value;
  for (size_t i = 1; i < text.size(); ++i) {
    if (text[i] == text[0]) {
      const std::string_view after = trim(text.substr(i + 1));
      return after.empty() || after.starts_with('#') ? std::optional(value) : std::nullopt;
    }
    if (text[0] == '"' && (text.substr(i, 2) == "\\\"" || text.substr(i, 2) == "\\\\")) ++i;
    value += text[i];
  }
  return std::nullopt;
}

}  // namespace

Result<Variables> Variables::from_dotenv(std::string_view text) {
  Values values;
  int number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    line = trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    if (line.starts_with("export ")) line.remove_prefix(7);
    const size_t equals = line.find('=');
    const std::string name(trim(line.substr(0, equals)));
    const auto value = equals == std::string_view::npos ? std::nullopt : dotenv_value(line.substr(equals + 1));
    if (!is_name(name) || !value) {
      return fail(ErrorKind::config, fmt::format(".env:{}: this line is not NAME=value", number),
                  "write one variable a line, and close each quote on its line");
    }
    values[name] = *value;
  }
  Variables variables;
  variables.from_file_ = std::make_shared<Values>(std::move(values));
  return variables;
}

Variables Variables::none() {
  Variables variables;
  variables.expands_ = false;
  return variables;
}

void Variables::overlay(Values& into, const Values& values) {
  for (const auto& [name, value] : values) {
    into.erase(into.lower_bound(name + "."), into.lower_bound(name + "/"));
    into[name] = value;
  }
}

Variables Variables::with(const Values& values) const {
  Variables more = *this;
  overlay(more.given_, values);
  return more;
}

Variables Variables::in_session(Session session) const {
  Variables more = *this;
  more.session_ = std::make_shared<Session>(std::move(session));
  return more;
}

Variables Variables::in_no_session() const {
  Variables fewer = *this;
  fewer.session_.reset();
  return fewer;
}

std::optional<std::string> Variables::find(const std::string& name) const {
  if (given_.contains(name)) return given_.at(name);
  if (const char* value = std::getenv(name.c_str())) return value;
  return from_file_ && from_file_->contains(name) ? std::optional(from_file_->at(name)) : std::nullopt;
}

Result<std::optional<std::string>> Variables::look_up(const std::string& name) const {
  if (!is_reserved(name) || given_.contains(name)) return find(name);
  if (!session_) {
    return fail(ErrorKind::config, fmt::format("${{{}}} is reserved for sessions, and has no value here", name),
                "it cannot decide a schedule or where a lake is; give a variable of your own another name");
  }
  if (std::optional<std::string> value = TG_TRY(session_->variable(name))) return value;
  return fail(ErrorKind::config, fmt::format("${{{}}} is reserved for sessions, but is not one of their values", name),
              suggest(name, Session::variable_names(), "give your variable another name"));
}

Result<std::string> Variables::value_of(const std::string& name) const {
  if (std::optional<std::string> value = TG_TRY(look_up(name))) return *std::move(value);
  Names known;
  for (const auto& [other, value] : given_) known.push_back(other);
  const std::string ways =
      name.contains('.')
          ? listing("there are", known)
          : fmt::format("export it, put {0}=... in the project's .env, or write ${{{0}:-default}}", name);
  return fail(ErrorKind::config, fmt::format("the variable {} is not set", name), suggest(name, known, ways));
}

Result<std::string> Variables::evaluate(std::string_view expression) const {
  if (is_moment_chain(expression)) {
    return evaluate_moment(expression, session_ ? session_->zone() : "UTC",
                           [this](const std::string& name) { return value_of(name); });
  }
  const size_t split_at = expression.find(":-");
  const std::string name(trim(expression.substr(0, split_at)));
  if (!std::ranges::all_of(split(name, '.'), is_name) || expression.contains("${")) return not_understood();
  if (split_at == std::string_view::npos) return value_of(name);
  const std::string value = TG_TRY(look_up(name)).value_or("");
  return value.empty() ? std::string(expression.substr(split_at + 2)) : value;
}

Result<std::string> Variables::expand(std::string_view text) const {
  if (!expands_) return std::string(text);
  return rewrite(text, [this](const std::string&, std::string_view expression) { return evaluate(expression); });
}

Result<void> Variables::check(std::string_view text) {
  const Replace try_out = [](const std::string&, std::string_view expression) -> Result<std::string> {
    const Variables any = Variables().in_session(Session());
    Values stand_ins;
    for (const std::string& name : names_in(fmt::format("${{{}}}", expression))) {
      if (is_reserved(name)) TG_TRY(any.look_up(name));
      if (!is_reserved(name) || name.starts_with("last_executed_")) stand_ins[name] = "";
    }
    if (!is_moment_chain(expression) || stand_ins.empty()) return any.with(stand_ins).evaluate(expression);
    return check_moment(expression).transform([] { return ""; });
  };
  return rewrite(text, try_out).transform([](const std::string&) {});
}

Result<std::string> Variables::rewrite(std::string_view text, const Replace& replace) {
  std::string out;
  while (!text.empty()) {
    if (!text.starts_with("${")) {
      out += text[0];
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
      continue;
    }
    const size_t end = text.find('}');
    if (end == std::string_view::npos) return not_understood();
    out += TG_TRY(replace(out, text.substr(2, end - 2)));
    text.remove_prefix(end + 1);
  }
  return out;
}

Names Variables::names_in(std::string_view text) {
  Names names;
  for (size_t at = 0; (at = text.find('$', at)) != std::string_view::npos && at + 1 < text.size(); ++at) {
    if (text[++at] != '{') continue;
    const std::string_view inside = text.substr(at + 1, text.find('}', at) - at - 1);
    if (is_moment_chain(inside)) {
      std::ranges::move(names_in_chain(inside), std::back_inserter(names));
    } else {
      names.emplace_back(trim(inside.substr(0, inside.find(":-"))));
    }
    at += inside.size();
  }
  return names;
}

bool Variables::uses_session(std::string_view text) { return std::ranges::any_of(names_in(text), is_reserved); }

}  // namespace tidegate
