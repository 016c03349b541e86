#pragma once

#include "project/variables.h"

namespace tidegate {

// A command for /bin/sh in which each ${...} has become a reference to a variable of its environment, quoted for the
// place where it stands. No value is ever part of the text, so none can be run.
struct ShellScript {
  std::string text;
  Names variables;  // "NAME=value"

  static Result<ShellScript> make(std::string_view command, const Variables& variables);
};

}  // namespace tidegate
