#pragma once

#include <future>
#include <map>
#include <mutex>

#include "sync/status.h"

namespace tidegate::web {

bool follows_log(const PipelineStatus& status);

// As read_status, but one source that hangs must not hold up the page or the metrics. It waits two seconds for a
// source, and does not ask one again that has yet to answer. Threads may share it.
class StatusReader {
 public:
  Result<PipelineStatus> read(const Pipeline& pipeline);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_future<Result<PipelineStatus>>> asked_;
};

}  // namespace tidegate::web
