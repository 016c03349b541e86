#pragma once

#include <atomic>

#include "sources/window.h"
#include "sync/table_steps.h"

// What loading by window is to a table, whatever its rows come from.
namespace tidegate {

struct WindowLoad {
  Window window;
  Coverage covered;  // What stays of the table's.
  Micros started_at = now();

  // `goes_on` is false if the table is loaded afresh. `can_read_all` says that the source needs no start.
  static Result<WindowLoad> begin(const RunContext& context, const PipelineTable& spec, const Table& table,
                                  bool goes_on, bool can_read_all);

  // The table's position once it has `span` too. What has yet to happen is never covered.
  Json position_with(const PipelineTable& spec, Span span) const;
};

inline constexpr const char* kept_despite_reload =
    "the source has no row in this window, so nothing was replaced; `allow_empty: true` empties the table";

// Makes a load of changes take the place of the stored rows whose replication_key is within `range`.
void replace_range(const PipelineTable& spec, Span range, Load::Options& options);

// Picks a window's rows out of those of a source that cannot. Threads may share it.
class WindowSieve {
 public:
  explicit WindowSieve(std::string key) : key_(std::move(key)) {}

  Result<Batch> sift(const Batch& rows, Span range);

  int64_t outside() const { return outside_; }
  int64_t timeless() const { return timeless_; }

 private:
  std::string key_;
  std::atomic<int64_t> outside_ = 0;
  std::atomic<int64_t> timeless_ = 0;
};

}  // namespace tidegate
