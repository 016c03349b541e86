#pragma once

#include "schedule/runner.h"

// The operators of a workflow that hold no steps of their own.
namespace tidegate {

struct OperatorCall {
  const Runner& runner;
  const Step& step;
  const Variables& variables;
  const Names& waiting;                         // This workflow, and those that require it.
  std::function<void(std::string_view)> print;  // Whole lines.
  std::function<void(const std::string&)> say;
  std::function<void(const std::string&)> note;  // Only for the step's log, which has the other two as well.
};

// Gives the values that it stores for the steps after it.
Result<Variables::Values> run_operator(const OperatorCall& call);

// Whether what `sql>` is given is a file's name. As in Digdag, that file is beside the workflow, or else in the
// project.
bool names_sql_file(std::string_view text);
std::string sql_file_path(const Project& project, const std::string& name);

// Adds `value` under `name`, and each member of an object under `name.member` too. A list is its JSON.
void add_values(const std::string& name, const Json& value, Variables::Values& values);

}  // namespace tidegate
