#pragma once

#include "schedule/runner.h"

// What can be said of a workflow without running it.
namespace tidegate {

// Fails if a step names, in so many words, what the project does not have, or if workflows require each other.
Result<void> check_workflow(const Project& project, const Workflow& workflow);

// For a dry run: its steps, as they are written.
Result<void> describe_workflow(const Workflow& workflow, const Variables& variables, SessionObserver& observer);

// What `run>` names. A pipeline that needs a workflow's variables is read with `variables`; if those are null, such a
// one has nothing but its name.
Result<Runnable> step_target(const Project& project, const std::string& name, const Variables* variables);

}  // namespace tidegate
