#pragma once

#include "base/cluster.h"
#include "models/partition_runner.h"

namespace tidegate {

// Has a cluster run partitions' SQL. Their rows wait in the handover for a ClusterWriter, since the table's columns
// follow from all partitions in their order.
class ClusterPartitions {
 public:
  static constexpr const char* task_kind = "partitions";

  // Empty if a worker would give what this process does, and running them twice would do no harm.
  static std::string why_not(const Model& model, const PartitionRunner& runner, const std::vector<Partition*>& chosen);

  // All must outlive it.
  ClusterPartitions(Cluster& cluster, const Model& model, const std::vector<Input>& inputs, ModelSql& sql,
                    const PartitionRunner& runner)
      : cluster_(cluster), model_(model), inputs_(inputs), sql_(sql), runner_(runner) {}

  // As PartitionRunner's, for a room with a handover. The rows of a followed table need not have been gathered.
  Result<size_t> run_some(std::span<PartitionResult> due, ResultRoom& room,
                          const std::function<void(int64_t)>& on_rows);

  static Result<Json> do_task(const Json& setup, const Json& task);

 private:
  Json setup(const Handover& handover) const;

  Cluster& cluster_;
  const Model& model_;
  const std::vector<Input>& inputs_;
  ModelSql& sql_;
  const PartitionRunner& runner_;
};

}  // namespace tidegate
