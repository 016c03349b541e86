#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/text.h"
#include "base/timetable.h"

namespace tidegate {

// The point of a schedule that a run is for, whenever it really runs.
struct Session {
  Micros time = 0;
  Timetable timetable;

  // Either may be null, and may ask the bucket. The last session before this one that was started,
  std::function<Result<std::optional<Micros>>()> last_executed;
  // and the last that succeeded, or else the one before the first that was started.
  std::function<Result<std::optional<Micros>>()> completed_until;

  const std::string& zone() const { return timetable.zone(); }
  Micros last() const { return timetable.before(time); }
  Micros next() const { return timetable.after(time); }

  // ${session_time} and its family, as Digdag writes them. Nothing for another name.
  Result<std::optional<std::string>> variable(std::string_view name) const;

  static const Names& variable_names();
};

// "2026-03-01T00:00:00+09:00", with "+00:00" for UTC.
std::string format_zoned(Micros instant, std::string_view zone);

}  // namespace tidegate
