#pragma once

#include <functional>
#include <vector>

#include "base/permits.h"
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
  const Json& work;
  std::vector<iceberg::DataFile> earlier;                    // Of the task that it resumes.
  std::function<Result<void>(const TaskResult&)> when_done;  // May be null, as may the next.

  // Is called after the reading, if that has brought so little that the rest is mostly waiting for the store.
  std::function<Result<void>()> when_light;
};

// One task from its source into a load. This is all that an executor has to run. It gives `permit` back before
// Job::when_light.
Result<TaskResult> run_task(TaskReader& source, const Job& job, Load& load, const OnRows& on_rows, Permit& permit);

class Executor {
 public:
  virtual ~Executor() = default;

  // For what is done on this machine.
  virtual int threads() const = 0;

  // Once one task fails, the others stop.
  virtual Result<std::vector<TaskResult>> run(TaskReader& source, const std::vector<Job>& jobs, Load& load,
                                              const OnRows& on_rows) = 0;
};

// Runs tasks on this machine, `threads` at a time over all the tables that share it.
class LocalExecutor final : public Executor {
 public:
  explicit LocalExecutor(int threads) : threads_(threads), permits_(threads) {}

  int threads() const override { return threads_; }
  Result<std::vector<TaskResult>> run(TaskReader& source, const std::vector<Job>& jobs, Load& load,
                                      const OnRows& on_rows) override;

 private:
  int threads_;
  Permits permits_;
};

}  // namespace tidegate
