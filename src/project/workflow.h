#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "project/pipeline.h"
#include "project/timing.h"

namespace tidegate {

// A task of Digdag's. Its settings are filled in only when it runs.
struct Step {
  enum class Operator { group, run, sql, sh, echo, for_each, branch, require, wait };

  struct Retry {
    int64_t limit = 0;  // Beyond the first attempt.
    Micros interval = 0;
    bool doubles = false;
  };

  std::string name;  // "+ingest"
  Operator kind = Operator::group;
  std::optional<Setting> command;  // What follows the operator.
  Section params;
  std::vector<Setting> exports;
  int at_once = 1;  // Of a group's steps, or the rounds of a for_each.
  Retry retry;

  std::vector<Step> steps;      // A group's. Each of the other two has at most one, and so has this for `_do`.
  std::vector<Step> otherwise;  // `_else_do`.
  std::vector<Step> on_error;
};

struct Workflow {
  std::string name;
  std::shared_ptr<const Timing> timing;
  Step root;

  Names warnings;
};

inline constexpr int most_workflow_steps = 10'000;

// Fails for whatever is wrong and does not depend on a value, such as an operator that we do not have.
Result<std::shared_ptr<const Workflow>> read_workflow(const std::string& path, const FileContext& project);

}  // namespace tidegate
