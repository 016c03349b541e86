#include "sources/files/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "base/text.h"

namespace tidegate {
namespace {

constexpr size_t most_patterns = 1000;
constexpr size_t longest_pattern = 4096;
constexpr std::string_view special = R"(*?[]{}\)";

Result<void> expand_braces(const std::string& pattern, Names& all) {
  std::vector<size_t> marks;  // The first opening brace and its commas.
  int depth = 0;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    const bool closes = c == '}' && depth == 1;
    if (c == '{') ++depth;
    if (c == '}' && depth > 0) --depth;
    if (c == '\\') {
      ++i;
    } else if ((c == '{' || c == ',') && depth == 1) {
      marks.push_back(i);
    } else if (closes) {
      marks.push_back(i);
      for (size_t j = 1; j < marks.size(); ++j) {
        const std::string choice = pattern.substr(marks[j - 1] + 1, marks[j] - marks[j - 1] - 1);
        TG_TRY(expand_braces(pattern.substr(0, marks[0]) + choice + pattern.substr(i + 1), all));
      }
      return {};
    }
  }
  if (depth > 0) return fail("has a { with no }");
  if (all.size() == most_patterns) return fail("stands for more than 1,000 patterns");
  all.push_back(pattern);
  return {};
}

// "*.csv" as "*.[cC][sS][vV]".
std::string with_any_case(const std::string& name) {
  const size_t wildcard = name.find_last_of("*?]");
  const size_t dot = name.find('.', wildcard == std::string::npos ? 1 : wildcard);
  if (dot == std::string::npos) return name;
  std::string pattern = name.substr(0, dot);
  for (const char c : lower(name.substr(dot))) {
    const bool is_letter = c >= 'a' && c <= 'z' && pattern.back() != '\\';
    pattern += is_letter ? std::string{'[', c, static_cast<char>(c - 'a' + 'A'), ']'} : std::string{c};
  }
  return pattern;
}

bool match(std::span<const std::string> parts, std::string_view path) {
  for (; parts[0] == "**"; path.remove_prefix(path.find('/') + 1)) {
    if (match(parts.subspan(1), path)) return true;
    if (!path.contains('/') || path.starts_with('.')) return false;
  }
  const std::string name(path.substr(0, path.find('/')));
  if ((parts.size() == 1) != (name.size() == path.size())) return false;
  if (parts[0] != name && ::fnmatch(parts[0].c_str(), name.c_str(), FNM_PERIOD) != 0) return false;
  return parts.size() == 1 || match(parts.subspan(1), path.substr(name.size() + 1));
}

}  // namespace

Result<Glob> Glob::parse(std::string_view pattern) {
  if (pattern.size() > longest_pattern) return fail("is longer than 4,096 bytes");
  Names expanded;
  TG_TRY(expand_braces(std::string(pattern), expanded));
  Glob glob;
  for (const std::string& one : expanded) {
    if (one.starts_with('/') || one.contains("://")) return fail("does not start at source.url");
    Names& parts = glob.patterns_.emplace_back();
    for (const std::string_view part : split(one, '/')) {
      if (part == "..") return fail("leads out of source.url");
      const bool repeats = part == "**" && !parts.empty() && parts.back() == "**";
      if (!part.empty() && part != "." && !repeats) parts.emplace_back(part);
    }
    if (parts.empty() || (one.ends_with('/') && parts.back() != "**")) parts.emplace_back("**");
    if (parts.back() == "**") parts.emplace_back("*");
    parts.back() = with_any_case(parts.back());
  }

  size_t shared = 0;
  const Names& first = glob.patterns_[0];
  const auto is_shared = [&](const Names& parts) {
    return shared + 1 < parts.size() && parts[shared] == first[shared] &&
           parts[shared].find_first_of(special) == std::string::npos;
  };
  while (std::ranges::all_of(glob.patterns_, is_shared)) ++shared;
  glob.folder_ = join(std::span(first).first(shared), "/");
  for (const Names& parts : glob.patterns_)
    glob.depth_ = std::max(glob.depth_, std::ranges::contains(parts, "**") ? SIZE_MAX : parts.size() - shared);
  return glob;
}

std::string Glob::escape(std::string_view name) {
  std::string pattern;
  for (const char c : name) pattern += special.contains(c) || c == ',' ? std::string{'\\', c} : std::string{c};
  return pattern;
}

bool Glob::matches(std::string_view path) const {
  return std::ranges::any_of(patterns_, [&](const Names& parts) { return match(parts, path); });
}

}  // namespace tidegate
