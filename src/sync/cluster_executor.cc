#include "sync/cluster_executor.h"

#include "sources/files/file_set.h"
#include "sources/source_wire.h"
#include "sync/shared_load.h"

namespace tidegate {
namespace {

Result<std::unique_ptr<TaskReader>> open_reader(const Json& setup) {
  if (setup.contains("files")) return FileSet::join(setup.at("files"));
  return open_source(from_wire<SourceSpec>(setup.at("database")));
}

}  // namespace

ClusterExecutor::ClusterExecutor(const RunContext& context, const PipelineTable& spec, const Table& table)
    : context_(context), spec_(spec), table_(table) {}

ClusterExecutor::ClusterExecutor(const RunContext& context, const PipelineTable& spec, const Table& table,
                                 const FileSet& files)
    : context_(context), spec_(spec), table_(table), files_(&files) {}

Result<std::vector<TaskResult>> ClusterExecutor::run(TaskReader& /*source*/, const std::vector<Job>& jobs, Load& load,
                                                     const OnRows& on_rows) {
  std::vector<TaskResult> results(jobs.size());
  if (jobs.empty()) return results;
  Json setup;
  if (files_ != nullptr) setup["files"] = files_->describe();
  if (files_ == nullptr) setup["database"] = to_wire(TG_TRY(context_.target.source_spec()));

  const SharedLoad shared{*context_.options.cluster, context_.pipeline(), spec_.name, table_};
  TG_TRY(shared.run(
      load,
      {.kind = task_kind,
       .title = context_.title(spec_),
       .setup = std::move(setup),
       .count = jobs.size(),
       .task = [&](size_t i) { return Json{{"work", jobs[i].work}, {"earlier", files_to_wire(jobs[i].earlier)}}; },
       .take = [&](size_t i, const Json& answer) -> Result<void> {
         results[i] = {load.take_over(answer.at("staged"), !jobs[i].earlier.empty()),
                       from_wire<ReadStats>(answer.at("read"))};
         if (jobs[i].when_done) TG_TRY(jobs[i].when_done(results[i]));
         return on_rows(results[i].read.rows);
       }}));
  return results;
}

Result<Json> ClusterExecutor::do_task(const Json& setup, const Json& task) {
  return SharedLoad::join(setup, [&](Load& load) -> Result<Json> {
    const std::unique_ptr<TaskReader> reader = TG_TRY(open_reader(setup));
    Permits permits(1);
    Permit permit(permits);
    const TaskResult result = TG_TRY(run_task(
        *reader, {task.at("work"), files_from_wire(task.at("earlier"))}, load, [](int64_t) { return Result<void>(); },
        permit));
    return Json{{"staged", load.hand_over(result.staged)}, {"read", to_wire(result.read)}};
  });
}

}  // namespace tidegate
