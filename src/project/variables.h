#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tidegate {

// The values for ${VAR}: the environment's, then a .env file's. Failures name variables, never their values.
class Variables {
 public:
  // Lines of NAME=value, with optional `export`, quotes and # comments. Values are taken as they are written.
  static Result<Variables> from_dotenv(std::string_view text);

  // For a file of another tool's, in which a dollar sign means nothing.
  static Variables none();

  // Fills in ${VAR} and ${VAR:-default}, and turns $$ into $. What is filled in is not looked at again.
  Result<std::string> expand(std::string_view text) const;

  std::optional<std::string> find(const std::string& name) const;

 private:
  std::map<std::string, std::string> from_file_;
  bool expands_ = true;
};

}  // namespace tidegate
