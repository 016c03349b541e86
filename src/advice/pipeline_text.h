#pragma once

#include "advice/choice.h"

namespace tidegate {

// A database's URL as a file may hold it.
struct PublicUrl {
  std::string url;       // With ${VAR} for each secret in its query,
  std::string password;  // and the name of the variable for its password, if it had one.
  Names variables;

  // The names of the variables start with `prefix`.
  static PublicUrl of(const std::string& url, const std::string& prefix);
};

// A name for a pipeline and its file.
std::string pipeline_name(const std::string& database);

// A pipeline's file, with the reason for each choice. With a `lake`, its tables lie directly in that, as `sync` has
// them.
std::string pipeline_text(const PublicUrl& source, const std::vector<Choice>& choices, const Names& names,
                          const std::string& lake);

// A table's name in the lake: its own, unless an earlier one of `choices` has that.
Names lake_names(const std::vector<Choice>& choices);

}  // namespace tidegate
