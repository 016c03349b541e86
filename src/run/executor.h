#pragma once

#include <functional>
#include <semaphore>
#include <vector>

#include "lake/load.h"
#include "sources/source.h"

namespace tidegate {

struct TaskResult {
  Staged staged;
  ReadStats read;
};

// Hears of the rows of each batch. Its failure ends the task.
using OnRows = std::function<Result<void>(int64_t)>;

struct Job {
  Json work;
  std::vector<iceberg::DataFile> earlier;                    // Of the task that it resumes.
  std::function<Result<void>(const TaskResult&)> when_done;  // May be null.
};

// One task from its source into a load. This is all that an executor has to run.
Result<TaskResult> run_task(TaskReader& source, const Job& job, Load& load, const OnRows& on_rows);

// Runs tasks on this machine, `threads` at a time over all the tables that share it.
class LocalExecutor {
 public:
  explicit LocalExecutor(int threads) : threads_(threads), free_(threads) {}

  int threads() const { return threads_; }

  // Once one task fails, the others stop at their next batch.
  Result<std::vector<TaskResult>> run(TaskReader& source, const std::vector<Job>& jobs, Load& load,
                                      const OnRows& on_rows);

 private:
  int threads_;
  std::counting_semaphore<> free_;
};

}  // namespace tidegate
