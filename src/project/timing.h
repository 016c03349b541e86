#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/session.h"
#include "project/setting.h"

// When a pipeline, a model or a workflow runs.
namespace tidegate {

struct Schedule {
  enum class Kind { run, full, verify };

  Kind kind = Kind::run;
  std::string text;  // As it is written.
  Timetable timetable;
  Micros delay = 0;                         // From a session's time to its run.
  Span active{earliest_time, latest_time};  // Only sessions that run within it count.

  bool catches_up = true;            // Else, of several sessions that are due, only the last runs.
  bool skips_overtime = false;       // A session that comes due while another runs is skipped,
  std::optional<Micros> most_delay;  // and so is one that is later than this.

  // The first session that runs after `instant`, and the last that has come due by then.
  std::optional<Micros> first_after(Micros instant) const;
  std::optional<Micros> last_due(Micros instant) const;
};

std::string_view name_of(Schedule::Kind kind);

struct Timing {
  std::string zone;
  std::vector<Schedule> schedules;  // At most one of a kind.
  bool uses_session = false;        // Whether what it does depends on the session.
  std::optional<Setting> webhook;   // Filled in only when it is called.

  const Schedule* find(Schedule::Kind kind) const;

  // Those of its `run` schedule, or else days.
  Timetable timetable() const;

  // With no schedule, its neighbours are at the same time of day.
  Session session_at(Micros time) const;

  // The last session that has come due by `instant`.
  Session latest(Micros instant) const;
};

// These add to `timing`, which has the project's zone and webhook. `setting` is null if the file has no such key.
Result<void> parse_pipe_schedule(const Setting* setting, Timing& timing);  // Only its `cron`.
Result<void> parse_pipeline_schedule(const Setting* setting, Timing& timing);
Result<void> parse_workflow_schedule(const Setting* setting, Timing& timing);

// Rill's `refresh`. As there, a schedule is off in the environment "dev" unless it says otherwise.
Result<void> parse_refresh(const Section& keys, std::string_view environment, Timing& timing);

// `keys`, and those that every schedule has.
Names with_schedule_keys(Names keys);

// A date, which means its midnight, or a time in whole seconds. One with no offset is in `zone`.
Result<Micros> parse_session_time(const std::string& text, const std::string& zone);

// Ours, a number of seconds, or ISO 8601's PT1H30M.
Result<Micros> parse_length(const Setting& setting);

}  // namespace tidegate
