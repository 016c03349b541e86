#include "advice/pipeline_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "store/store.h"

namespace tidegate {
namespace {

std::string with_dollars_doubled(std::string_view text) {
  std::string doubled;
  for (const char c : text) doubled.append(c == '$' ? 2 : 1, c);
  return doubled;
}

// In quotes, unless YAML would read it as it is.
std::string scalar(const std::string& text) {
  static const Names words{"null", "true", "false", "yes", "no", "on", "off"};
  const bool is_plain =
      !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])) != 0 &&
      !std::ranges::contains(words, lower(text)) &&
      std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; });
  return is_plain ? text : compact_json(with_dollars_doubled(text));
}

std::string variable_name(const std::string& prefix, std::string_view what) {
  std::string name =
      fmt::format("{}{}_{}", std::isdigit(static_cast<unsigned char>(prefix[0])) != 0 ? "DB_" : "", prefix, what);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return upper(name);
}

std::string usual_name(const TableName& table) {
  return table.schema.empty() ? table.table : table.schema + "_" + table.table;
}

}  // namespace

PublicUrl PublicUrl::of(const std::string& url, const std::string& prefix) {
  if (url.starts_with("sqlite:")) return {with_dollars_doubled(url)};
  PublicUrl shown;
  std::string rest = url;
  const size_t start = url.find("://") + 3;
  const size_t at = url.substr(0, url.find('/', start)).rfind('@');
  if (const size_t colon = url.find(':', start); at != std::string::npos && colon < at) {
    shown.password = shown.variables.emplace_back(variable_name(prefix, "password"));
    rest.erase(colon, at - colon);
  }
  const size_t mark = std::min(rest.find('?'), rest.size());
  shown.url = with_dollars_doubled(rest.substr(0, mark));
  for (char lead = '?';
       const std::string_view pair : split(std::string_view(rest).substr(std::min(mark + 1, rest.size())), '&')) {
    if (pair.empty()) continue;
    const std::string_view name = pair.substr(0, pair.find('='));
    if (name == "password") {
      if (shown.password.empty()) shown.password = shown.variables.emplace_back(variable_name(prefix, name));
      continue;
    }
    shown.url += std::exchange(lead, '&');
    const bool is_secret = lower(name).contains("password") || lower(name).contains("secret") || name.contains('%') ||
                           name.starts_with("scram");
    shown.url += is_secret ? fmt::format("{}=${{{}}}", name, shown.variables.emplace_back(variable_name(prefix, name)))
                           : with_dollars_doubled(pair);
  }
  return shown;
}

std::string pipeline_name(const std::string& database) {
  std::string name = lower(database).substr(0, 60);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name.empty() ? "source" : name;
}

Names lake_names(const std::vector<Choice>& choices) {
  Names names;
  std::set<std::string> taken;
  for (const Choice& choice : choices) {
    std::string& name = names.emplace_back(usual_name(choice.table));
    for (int number = 2; !taken.insert(lower(path_safe(name))).second; ++number)
      name = fmt::format("{}_{}", usual_name(choice.table), number);
  }
  return names;
}

std::string pipeline_text(const PublicUrl& source, const std::vector<Choice>& choices, const Names& names,
                          const std::string& lake) {
  std::string text = fmt::format("# yaml-language-server: $schema=../schemas/pipeline.json\nsource:\n  url: {}\n",
                                 compact_json(source.url));
  if (!source.password.empty())
    text += fmt::format("  config:\n    password: ${{{}}}   # from the environment, or from .env\n", source.password);
  text += "\ntables:\n";
  for (size_t i = 0; i < choices.size(); ++i) {
    const Choice& choice = choices[i];
    text += fmt::format("{}  # Why: {}.\n  # Cannot catch: {}.\n  - name: {}\n    replication_method: {}\n",
                        i > 0 ? "\n" : "", with_dollars_doubled(printable(choice.reason)),
                        with_dollars_doubled(printable(choice.misses)), scalar(choice.table.text()),
                        name_of(choice.method));
    if (!choice.cursor.empty()) text += fmt::format("    replication_key: {}\n", scalar(choice.cursor));
    if (!choice.cursor.empty() && !choice.is_by_id)
      text += "    # detect_deletes: true   # reads every key on each run\n";
    if (names[i] != usual_name(choice.table)) text += fmt::format("    rename: {}\n", scalar(names[i]));
  }
  text += lake.empty() ? "\n# target: {bucket: \"s3://company\"}   # the default is the project's lake\n"
                       : fmt::format("\ntarget: {{bucket: {}, prefix: \"\"}}\n", scalar(lake));
  return text + "# schedule: {cron: \"0 * * * *\", verify_cron: \"0 3 * * sun\"}   # for `tidegate serve`\n";
}

}  // namespace tidegate
