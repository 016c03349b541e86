#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tidegate {

// A pattern for paths: `*`, `?` and `[a-z]` within a name, `**` for any folders, and `{a,b}`. A backslash makes the
// next character plain. No wildcard matches a name that starts with a dot, and an extension matches in either case.
class Glob {
 public:
  // A failure's message is the end of a sentence about the pattern.
  static Result<Glob> parse(std::string_view pattern);

  static std::string escape(std::string_view name);

  // Every match is beneath this folder, and at most so many levels.
  const std::string& folder() const { return folder_; }
  size_t depth() const { return depth_; }

  bool matches(std::string_view path) const;

 private:
  std::vector<std::vector<std::string>> patterns_;  // With no braces, and split at slashes.
  std::string folder_;
  size_t depth_ = 0;
};

}  // namespace tidegate
