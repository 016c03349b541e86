#pragma once

#include "schedule/runner.h"

namespace tidegate {

// Runs the steps that `record` does not have as succeeded, and saves it after each. `variables` are in the session.
Result<void> run_workflow(const Runner& runner, const Workflow& workflow, const Variables& variables, Names waiting,
                          SessionRecord& record, const Scheduler::Save& save);

}  // namespace tidegate
