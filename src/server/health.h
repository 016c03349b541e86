#pragma once

#include "server/catalogue.h"

namespace tidegate::web {

struct Health {
  enum class Level { healthy, unrun, stale, failed };

  Level level = Level::healthy;
  std::string reason;  // Empty if it is healthy.

  std::string_view name() const;
};

// An asset's last run or session, or one before it.
struct PastRun {
  std::string status;
  Micros started_at = 0;
  Micros duration = 0;
  std::optional<int64_t> rows;  // A session has none.
};

// Newest first. Not the sessions that are running or were skipped.
std::vector<PastRun> past_runs(const Condition& condition);

// When all of it was last brought up to date.
std::optional<Micros> last_success(const Condition& condition);

// By name, when a run whose process has died was last seen.
using Deaths = std::map<std::string, Micros>;

// `changed_at` tells when the rows of a table last changed, by its title. `max_age` is for what follows a source and
// has no schedule.
Health health_of(const Asset& asset, const Condition& condition,
                 const std::function<std::optional<Micros>(const std::string&)>& changed_at, Micros max_age,
                 const Deaths& deaths);

}  // namespace tidegate::web
