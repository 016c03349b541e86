#pragma once

#include "base/cluster.h"
#include "lake/load.h"
#include "project/pipeline.h"

namespace tidegate {

// Has a cluster's tasks write files for the loads of one table.
struct SharedLoad {
  Cluster& cluster;
  const Pipeline& home;
  std::string name;
  const Table& table;

  // It adds to the work's setup what `join` needs.
  Result<void> run(const Load& load, Cluster::Work work) const;

  // In a task. What `write` has not handed over is removed.
  static Result<Json> join(const Json& setup, const std::function<Result<Json>(Load&)>& write);
};

}  // namespace tidegate
