#pragma once

#include "base/cluster.h"
#include "sync/table_steps.h"

namespace tidegate {

class FileSet;

// Runs one table's tasks on the run's cluster. They read the source and write the files, and we hear only of those.
class ClusterExecutor final : public Executor {
 public:
  static constexpr const char* task_kind = "rows";

  // All must outlive it. The first is for a database that shares_snapshots.
  ClusterExecutor(const RunContext& context, const PipelineTable& spec, const Table& table);
  ClusterExecutor(const RunContext& context, const PipelineTable& spec, const Table& table, const FileSet& files);

  int threads() const override { return context_.executor.threads(); }

  // The workers open the source for themselves.
  Result<std::vector<TaskResult>> run(TaskReader& source, const std::vector<Job>& jobs, Load& load,
                                      const OnRows& on_rows) override;

  static Result<Json> do_task(const Json& setup, const Json& task);

 private:
  const RunContext& context_;
  const PipelineTable& spec_;
  const Table& table_;
  const FileSet* files_ = nullptr;
};

}  // namespace tidegate
