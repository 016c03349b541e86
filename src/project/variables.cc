#include "project/variables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/text.h"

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
  Variables variables;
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
    variables.from_file_[name] = *value;
  }
  return variables;
}

Variables Variables::none() {
  Variables variables;
  variables.expands_ = false;
  return variables;
}

std::optional<std::string> Variables::find(const std::string& name) const {
  if (const char* value = std::getenv(name.c_str())) return value;
  const auto found = from_file_.find(name);
  return found == from_file_.end() ? std::nullopt : std::optional(found->second);
}

Result<std::string> Variables::expand(std::string_view text) const {
  if (!expands_) return std::string(text);
  std::string out;
  while (!text.empty()) {
    if (!text.starts_with("${")) {
      out += text[0];
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
      continue;
    }
    const size_t end = text.find('}');
    const std::string_view inside = text.substr(2, end - 2);
    const size_t split_at = inside.find(":-");
    const std::string name(inside.substr(0, split_at));
    if (end == std::string_view::npos || !is_name(name) || inside.contains("${")) {
      return fail(ErrorKind::config, "a ${ here does not start ${NAME} or ${NAME:-default}",
                  "write $$ for a dollar sign");
    }
    if (is_reserved(name)) {
      return fail(ErrorKind::config,
                  fmt::format("${{{}}} is reserved for schedules, which this version does not run", name),
                  "give your variable another name");
    }
    std::optional<std::string> value = find(name);
    if (split_at != std::string_view::npos && value.value_or("").empty()) value = inside.substr(split_at + 2);
    if (!value) {
      return fail(ErrorKind::config, fmt::format("the variable {} is not set", name),
                  fmt::format("export it, put {0}=... in the project's .env, or write ${{{0}:-default}}", name));
    }
    out += *value;
    text.remove_prefix(end + 1);
  }
  return out;
}

}  // namespace tidegate
