#pragma once

#include <span>

#include "base/cluster.h"
#include "sources/http/pages.h"
#include "store/handover.h"

namespace tidegate {

// Has a cluster fetch an endpoint's slices, many at a time, and plays each back as read_pages would have given it.
// A table's types follow from all its records in their order, so no task could write its files by itself.
class ClusterSlices {
 public:
  static constexpr const char* task_kind = "slice";

  // All must outlive it.
  ClusterSlices(Cluster& cluster, const Handover& handover, const ApiSettings& api, const Endpoint& endpoint,
                std::span<const Endpoint::Asking> slices)
      : cluster_(cluster), handover_(handover), api_(api), endpoint_(endpoint), left_(slices) {}

  Result<void> read_next(const PageListener& listener);

  static Result<Json> do_task(const Json& setup, const Json& task);

 private:
  Result<void> fetch_some();

  Cluster& cluster_;
  const Handover& handover_;
  const ApiSettings& api_;
  const Endpoint& endpoint_;
  std::span<const Endpoint::Asking> left_;
  std::deque<Json> fetched_;
};

}  // namespace tidegate
