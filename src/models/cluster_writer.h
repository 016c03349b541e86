#pragma once

#include "models/result_files.h"
#include "sync/shared_load.h"

namespace tidegate {

// Has a cluster convert and write the rows that its tasks have left, so that none of them comes here.
struct ClusterWriter {
  static constexpr const char* convert_task = "convert partitions";
  static constexpr const char* write_task = "write partitions";

  SharedLoad shared;
  Handover handover;
  std::function<Result<void>()> check;  // Its failure ends the wait for the cluster.

  Result<void> convert(std::span<ResultConversion* const> conversions) const;

  // As ResultShare::write, with a task for each.
  Result<void> write(Load& load, const Schema& columns, const std::vector<int>& key,
                     std::span<ResultShare> shares) const;

  static Result<Json> do_convert(const Json& setup, const Json& task);
  static Result<Json> do_write(const Json& setup, const Json& task);
};

}  // namespace tidegate
