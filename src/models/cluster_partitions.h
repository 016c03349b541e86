#pragma once

#include "base/cluster.h"
#include "models/partition_runner.h"
#include "store/handover.h"

namespace tidegate {

// Has a cluster run partitions' SQL, and brings their rows here. They are fitted to the table's columns and written in
// their order, which no task could do by itself.
class ClusterPartitions {
 public:
  static constexpr const char* task_kind = "partitions";

  // Empty if a worker would give what this process does, and running them twice would do no harm.
  static std::string why_not(const Model& model, const PartitionRunner& runner, const std::vector<Partition*>& chosen);

  // All must outlive it.
  ClusterPartitions(Cluster& cluster, Store& lake, const Model& model, const std::vector<Input>& inputs, ModelSql& sql,
                    const PartitionRunner& runner)
      : cluster_(cluster), handover_(lake), model_(model), inputs_(inputs), sql_(sql), runner_(runner) {}

  // As PartitionRunner's. The rows of a followed table need not have been gathered.
  Result<size_t> run_some(std::span<PartitionResult> due, ResultRoom& room,
                          const std::function<void(int64_t)>& on_rows);

  Result<void> clear() const { return handover_.clear(); }

  static Result<Json> do_task(const Json& setup, const Json& task);

 private:
  Json setup() const;
  Result<void> take(const Json& answer, PartitionResult& result, ResultRoom& room) const;

  Cluster& cluster_;
  Handover handover_;
  const Model& model_;
  const std::vector<Input>& inputs_;
  ModelSql& sql_;
  const PartitionRunner& runner_;
};

}  // namespace tidegate
