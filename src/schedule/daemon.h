#pragma once

#include <functional>
#include <string>

#include "base/error.h"

namespace tidegate {

struct DaemonOptions {
  std::string project;
  size_t jobs = 1;  // At once.
  int threads = 1;  // Of each.

  std::function<void(const std::string&)> on_line;  // Its own, and those of its jobs.
  std::function<void(const Error&)> on_error;       // From any thread.
};

// Keeps a project's schedules until a signal comes. It starts `tidegate run NAME --due` for whatever is due, so that a
// job's memory goes with it and its crash touches no other. Only a project that cannot be opened at first fails it.
Result<void> keep_schedules(const DaemonOptions& options);

}  // namespace tidegate
