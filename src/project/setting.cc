#include "project/setting.h"

#include <fmt/format.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "base/json.h"
#include "base/zone.h"

namespace tidegate {
namespace {

constexpr int deepest_json = 100;
constexpr size_t most_json_bytes = size_t{8} << 20;

// Not 007 or 12e45, which are more often codes.
bool is_plain_number(const std::string& text) {
  return text.find_first_not_of("-.0123456789") == std::string::npos && parse_json(text).has_value();
}

}  // namespace

Setting::Setting(std::shared_ptr<const File> file, std::string key, int line, const YAML::Node& node)
    : file_(std::move(file)), key_(std::move(key)), line_(line), node_(std::make_shared<YAML::Node>(node)) {}

Result<Setting> Setting::parse(std::string_view text, const std::string& shown, const Variables& variables) {
  const auto invalid = [&](int line, std::string_view why) {
    return fail(ErrorKind::config, fmt::format("{}:{}: this is not valid YAML: {}", shown, line + 1, why),
                "indent with spaces, and put quotes round a value that holds \": \", or ${...} inside { }");
  };
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(std::string(text));
    for (size_t i = 1; i < documents.size(); ++i) {
      if (!documents[i].IsNull()) return invalid(documents[i].Mark().line, "a second document starts here");
    }
    return Setting(std::make_shared<File>(shown, variables), "the file", 1,
                   documents.empty() ? YAML::Node() : documents[0]);
  } catch (const YAML::DeepRecursion& error) {
    return invalid(error.mark.line, "it is nested too deeply");
  } catch (const YAML::Exception& error) {
    // What follows a colon in the parser's message is quoted from the file, and may be part of a password.
    return invalid(error.mark.line, error.msg.substr(0, error.msg.find(':')));
  }
}

std::string Setting::origin() const { return fmt::format("{}:{}", file_->shown, line_); }
bool Setting::is_section() const { return node_->IsMap(); }
bool Setting::is_list() const { return node_->IsSequence(); }
bool Setting::is_empty() const { return node_->IsNull(); }

Setting Setting::under(Variables variables) const {
  return {std::make_shared<File>(file_->shown, std::move(variables), file_->is_of_pipe), key_, line_, *node_};
}

Setting Setting::as_pipe_reads_it() const {
  return {std::make_shared<File>(file_->shown, file_->variables, true), key_, line_, *node_};
}

std::unexpected<Error> Setting::wrong(std::string_view problem, std::string hint) const {
  return fail(ErrorKind::config, fmt::format("{}: {}", origin(), problem), std::move(hint));
}

Result<std::string> Setting::written() const {
  if (!node_->IsScalar()) {
    return wrong(printable(key_) + " must be a single value", "put it in quotes if it starts with [ or {, or is null");
  }
  return node_->Scalar();
}

Result<std::string> Setting::text() const {
  std::string text = TG_TRY(written());
  if (!file_->is_of_pipe || text.contains("${")) text = TG_TRY(within(origin(), file_->variables.expand(text)));
  if (text.contains('\0')) return wrong(printable(key_) + " holds a NUL character", "remove it");
  return text;
}

Result<bool> Setting::flag() const {
  const std::string word = TG_TRY(choice({"true", "false", "yes", "no", "on", "off"}));
  return word == "true" || word == "yes" || word == "on";
}

Result<std::string> Setting::choice(const Names& choices) const {
  const std::string word = TG_TRY(text());
  if (std::ranges::contains(choices, lower(word))) return lower(word);
  return wrong(fmt::format("{} cannot be {}", printable(key_), quote(word)),
               suggest(word, choices, listing("it takes", choices)));
}

Result<int64_t> Setting::count(int64_t least, int64_t most) const {
  const auto number = parse_integer(TG_TRY(text()));
  if (number && *number >= least && *number <= most) return *number;
  return wrong(fmt::format("{} must be from {} to {}", key_, least, most), "write a whole number");
}

Result<Names> Setting::names() const {
  if (!node_->IsSequence()) return Names{TG_TRY(text())};
  Names names;
  for (const Setting& item : TG_TRY(items())) names.push_back(TG_TRY(item.text()));
  return names;
}

Result<std::vector<Setting>> Setting::items() const {
  if (!node_->IsSequence()) return wrong(printable(key_) + " must be a list", "start each item with \"- \"");
  std::vector<Setting> items;
  for (const auto& item : *node_) items.push_back({file_, "an item of " + key_, item.Mark().line + 1, item});
  return items;
}

Result<void> Setting::write_json(std::string& out, int depth) const {
  // Aliases can make a short file stand for any amount.
  if (depth > deepest_json || out.size() > most_json_bytes)
    return wrong("this is nested more than 100 deep, or comes to more than 8 MiB",
                 "check that no anchor refers to itself");
  if (is_section() || is_list()) {
    out += is_list() ? '[' : '{';
    const std::vector<Setting> parts = is_list() ? TG_TRY(items()) : std::vector(TG_TRY(section()).members());
    for (const Setting& part : parts) {
      if (part.is_empty() && is_section() && part.key_.contains(':'))
        return part.wrong("a key here has no value", "put a space after the colon");
      if (&part != parts.data()) out += ',';
      if (is_section()) out += compact_json(part.key_) + ":";
      TG_TRY(part.write_json(out, depth + 1));
    }
    out += is_list() ? ']' : '}';
    return {};
  }
  const std::string value = is_empty() ? "" : TG_TRY(text());
  std::string word = lower(value);
  if (file_->is_of_pipe) word = word == "yes" || word == "on" ? "true" : word == "no" || word == "off" ? "false" : word;
  const bool is_typed = node_->Tag() == "?" && (word == "true" || word == "false" || is_plain_number(word));
  out += is_empty() ? "null" : is_typed ? word : compact_json(value);
  return {};
}

Result<std::string> Setting::json() const {
  std::string out;
  TG_TRY(write_json(out, 0));
  return out;
}

Result<void> Setting::collect(std::vector<Setting>& members, int& merges_left) const {
  if (!is_section())
    return wrong(printable(key_) + " must hold keys and values", "write them as `key: value`, one a line");
  if (--merges_left < 0)
    return wrong("more than 100 mappings are merged here", "check that no anchor refers to itself");
  std::set<std::string> taken;
  for (const Setting& member : members) taken.insert(member.key_);
  std::set<std::string> own;
  std::vector<Setting> merged;
  for (const auto& entry : *node_) {
    const Setting member(file_, entry.first.Scalar(), entry.first.Mark().line + 1, entry.second);
    if (!entry.first.IsScalar())
      return member.wrong("a key must be a name", "put it in quotes, and ${...} too inside { }");
    if (!own.insert(member.key_).second) return member.wrong(quote(member.key_) + " is given twice", "keep one");
    if (member.key_ == "<<") {
      merged = member.is_section() ? std::vector{member} : TG_TRY(member.items());
    } else if (!taken.contains(member.key_)) {
      members.push_back(member);
    }
  }
  for (const Setting& base : merged) TG_TRY(base.collect(members, merges_left));
  return {};
}

Result<Section> Setting::section(const Names& known) const {
  std::vector<Setting> members;
  int merges_left = 100;
  if (!is_empty()) TG_TRY(collect(members, merges_left));
  for (const Setting& member : members) {
    if (!known.empty()) TG_TRY(member.check_key(known));
  }
  return Section(std::move(members));
}

Result<void> Setting::check_key(const Names& known) const {
  if (std::ranges::contains(known, key_)) return {};
  // "password:x" without its space is one key, so only the part before the colon is shown.
  const std::string name = key_.substr(0, key_.find(':'));
  return wrong("unknown key " + quote(name), name != key_ ? "put a space after the colon"
                                                          : suggest(name, known, listing("the keys here are", known)));
}

const Setting* Section::find(std::string_view key) const {
  const auto found = std::ranges::find(members_, key, &Setting::key);
  return found == members_.end() || found->is_empty() ? nullptr : &*found;
}

Result<std::string> Section::text(std::string_view key, std::string otherwise) const {
  const Setting* setting = find(key);
  return setting != nullptr ? setting->text() : std::move(otherwise);
}

Result<bool> Section::flag(std::string_view key) const {
  // `exclude:` with nothing after it must not quietly mean false.
  const auto setting = std::ranges::find(members_, key, &Setting::key);
  if (setting == members_.end()) return false;
  if (setting->is_empty()) return setting->wrong(printable(key) + " has no value", "write true or false");
  return setting->flag();
}

Result<Section> Section::section(std::string_view key, const Names& known) const {
  const Setting* setting = find(key);
  return setting != nullptr ? setting->section(known) : Section();
}

Result<std::string> Section::timezone() const {
  const Setting* setting = find("timezone");
  if (const Setting* other = find("time_zone")) {
    if (setting != nullptr) return other->wrong("timezone and time_zone are the same setting", "keep one");
    setting = other;
  }
  if (setting == nullptr) return "";
  std::string zone = TG_TRY(setting->text());
  if (!is_time_zone(zone))
    return setting->wrong("unknown time zone " + quote(zone), "write a name such as Europe/Berlin or UTC");
  return zone;
}

Result<void> Section::refuse(const Names& keys) const {
  for (const std::string& key : keys) {
    if (const Setting* setting = find(key)) {
      return setting->wrong(fmt::format("this version does not support `{}`", key), "remove it");
    }
  }
  return {};
}

}  // namespace tidegate
