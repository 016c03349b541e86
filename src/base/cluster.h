#pragma once

#include <functional>
#include <string>

#include "base/json.h"

namespace tidegate {

// Runs tasks in other processes of this same program, which may be on other machines. Threads may share one.
class Cluster {
 public:
  struct Work {
    std::string kind;   // Names the function that does a task: see cli/task_command.cc.
    std::string title;  // For the cluster's own pages.
    Json setup;         // What the tasks have in common. It and they may hold secrets.
    size_t count = 0;
    std::function<Json(size_t)> task;
    std::function<Result<void>(size_t, const Json&)> take;  // Once for each task, in any order, on the caller's thread.
    std::function<Result<void>()> check;                    // May be null. Its failure ends the work.
  };

  virtual ~Cluster() = default;

  // About how many tasks it runs at once. It waits until the cluster is ready.
  virtual Result<int> width() = 0;

  // A task may run more than once, also at the same time and after this has returned. It fails with the first task
  // that is not worth another attempt, or has had its last.
  virtual Result<void> run(const Work& work) = 0;
};

}  // namespace tidegate
