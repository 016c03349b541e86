// `run --executor`, and the command that it has a cluster run.
#include "base/installation.h"
#include "cli/commands.h"
#include "cli/version.h"
#include "models/cluster_partitions.h"
#include "models/cluster_writer.h"
#include "run/spark.h"
#include "schedule/host.h"
#include "sources/files/file_set.h"
#include "sync/cluster_executor.h"
#include "sync/cluster_slices.h"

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
      {ClusterSlices::read_task, ClusterSlices::do_read},
      {ClusterSlices::write_task, ClusterSlices::do_write},
      {ClusterPartitions::task_kind, ClusterPartitions::do_task},
      {ClusterWriter::convert_task, ClusterWriter::do_convert},
      {ClusterWriter::write_task, ClusterWriter::do_write}};
  start_running();
  return serve_spark_task(version(), [&](const std::string& kind, const Json& setup, const Json& own) {
    return kinds.at(kind)(setup, own);
  });
}

}  // namespace tidegate::cli
