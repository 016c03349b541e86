// `run --executor`, and the command that it has a cluster run.
#include "base/installation.h"
#include "cli/commands.h"
#include "cli/version.h"
#include "models/cluster_partitions.h"
#include "run/spark.h"
#include "schedule/host.h"
#include "sources/files/file_set.h"
#include "sources/http/cluster_slices.h"
#include "sync/cluster_executor.h"

namespace tidegate::cli {

std::unique_ptr<Cluster> cluster_of(const Arguments& arguments, std::function<void(const std::string&)> say) {
  if (arguments.executor != "spark" || arguments.dry_run) return nullptr;
  return open_spark({own_program(), version(), std::move(say)});
}

Result<int> task(const Arguments& /*arguments*/) {
  const std::map<std::string, Result<Json> (*)(const Json&, const Json&)> kinds{
      {ClusterExecutor::task_kind, ClusterExecutor::do_task},
      {FileSet::survey_task, FileSet::do_survey},
      {FileSet::trial_task, FileSet::do_trial},
      {ClusterSlices::task_kind, ClusterSlices::do_task},
      {ClusterPartitions::task_kind, ClusterPartitions::do_task}};
  start_running();
  return serve_spark_task(version(), [&](const std::string& kind, const Json& setup, const Json& own) {
    return kinds.at(kind)(setup, own);
  });
}

}  // namespace tidegate::cli
