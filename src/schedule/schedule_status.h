#pragma once

#include "schedule/runnable.h"
#include "schedule/session_log.h"
#include "sync/status.h"

namespace tidegate {

// Adds its next runs to `status`. A workflow has no other status, so it also gets its last sessions, and a problem if
// the last has failed or none has succeeded within `max_age`.
Result<void> add_schedule_status(const Runnable& runnable, std::optional<Micros> max_age, PipelineStatus& status);

}  // namespace tidegate
