#include "base/secrets.h"

#include <arrow/util/uri.h>

#include <algorithm>
#include <array>

namespace tidegate {
namespace {

constexpr size_t shortest_secret = 3;  // Blotting out less would only garble the text.

bool names_a_secret(const std::string& key) {
  static constexpr std::array words{"pass", "pwd",    "secret",    "token", "key",        "credential",
                                    "auth", "cookie", "signature", "dsn",   "connection", "header"};
  const std::string name = lower(key);
  if (name.ends_with("replication_key") || name.contains("primary_key") || name == "key_properties") return false;
  return std::ranges::any_of(words, [&](const char* word) { return name.contains(word); });
}

void add(std::string_view secret, Names& secrets) {
  if (secret.size() < shortest_secret) return;
  const std::string quoted = Json(secret).dump(-1, ' ', true, Json::error_handler_t::replace);
  secrets.insert(secrets.end(), {std::string(secret), quoted.substr(1, quoted.size() - 2), printable(secret),
                                 arrow::util::UriEscape(secret), arrow::util::UriUnescape(secret)});
  // Some writers of JSON escape a slash.
  std::string slashed;
  for (const char c : quoted.substr(1, quoted.size() - 2)) slashed += c == '/' ? "\\/" : std::string{c};
  secrets.push_back(std::move(slashed));
  // As Python prints it within a dict, between either kind of quotes.
  for (const char mark : {'\'', '"'}) {
    std::string& escaped = secrets.emplace_back();
    for (const char c : secret) escaped += c == '\\' || c == mark ? std::string{'\\', c} : std::string{c};
  }
  // A key is printed line by line, and a token without its "Bearer".
  for (const char separator : {'\n', ' '}) {
    for (const std::string_view part : split(secret, separator)) {
      if (part.size() >= 12 && part != secret) secrets.emplace_back(part);
    }
  }
}

void collect(const Json& value, bool is_secret, Names& secrets) {
  if (value.is_structured()) {
    for (const auto& [key, member] : value.items()) collect(member, is_secret || names_a_secret(key), secrets);
  }
  if (value.is_number() && is_secret) add(value.dump(), secrets);
  if (!value.is_string()) return;
  const auto& text = value.get_ref<const std::string&>();
  if (is_secret) add(text, secrets);
  const size_t scheme = text.find("://");
  if (scheme == std::string::npos) return;
  const size_t colon = text.find(':', scheme + 3);
  if (const size_t at = text.rfind('@'); at != std::string::npos && colon < at)
    add(text.substr(colon + 1, at - colon - 1), secrets);
  for (const std::string_view pair : split(std::string_view(text).substr(std::min(text.find('?'), text.size())), '&')) {
    const size_t equals = pair.find('=');
    if (equals != std::string_view::npos && names_a_secret(std::string(pair.substr(0, equals))))
      add(pair.substr(equals + 1), secrets);
  }
}

}  // namespace

void collect_secrets(const Json& config, Names& secrets) {
  collect(config, false, secrets);
  std::ranges::sort(secrets, std::greater(),
                    [](const std::string& secret) { return std::pair(secret.size(), secret); });
  secrets.erase(std::ranges::unique(secrets).begin(), secrets.end());
}

std::string without_secrets(std::string text, const Names& secrets) {
  constexpr std::string_view blot = "***";
  for (const std::string& secret : secrets) {
    if (secret.empty()) continue;
    std::string clean;
    size_t from = 0;
    for (size_t at = 0; (at = text.find(secret, from)) != std::string::npos; from = at + secret.size())
      clean.append(text, from, at - from).append(blot);
    if (from > 0) text = clean.append(text, from);
  }
  return text;
}

}  // namespace tidegate
