#include "server/status_reader.h"

#include <algorithm>

namespace tidegate::web {

bool follows_log(const PipelineStatus& status) {
  return std::ranges::contains(status.tables, name_of(Method::log_based), &TableStatus::method);
}

Result<PipelineStatus> StatusReader::read(const Pipeline& pipeline) {
  using std::chrono::seconds;
  PipelineStatus stored = TG_TRY(read_status(pipeline, std::nullopt, false));
  if (!follows_log(stored)) return stored;
  std::unique_lock lock(mutex_);
  auto& last = asked_[pipeline.name];
  if (!last.valid() || last.wait_for(seconds(0)) == std::future_status::ready) {
    const auto answer = last = std::async(
        std::launch::async, [pipeline] { return catching([&] { return read_status(pipeline, std::nullopt); }); });
    lock.unlock();
    if (answer.wait_for(seconds(2)) == std::future_status::ready) return answer.get();
  }
  stored.warnings.push_back(pipeline.name + ": the lag of its log is not known: its source has not answered yet");
  return stored;
}

}  // namespace tidegate::web
