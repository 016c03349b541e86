#pragma once

#include "project/project.h"

namespace tidegate {

struct Finding {
  bool is_problem = true;  // Else a note: it may be fine, or cannot be told.
  std::string subject;     // "shop.orders"
  std::string check;       // One of a few fixed words, for programs.
  std::string message;
  std::string fix;  // The SQL or YAML that mends it, where there is such.

  static Finding of(std::string subject, std::string check, const Error& error) {
    return {true, std::move(subject), std::move(check), error.message, error.hint};
  }
};

struct Checked {
  Names subjects;  // The pipelines, models and workflows.
  std::vector<Finding> findings;
};

// Writes nothing, and reads a bounded part of any table. An empty `name` means all.
Result<Checked> check_project(const Project& project, const std::string& name);

// Its part for the tables of a database.
Result<void> check_database(const Pipeline& pipeline, std::vector<Finding>& findings);

}  // namespace tidegate
