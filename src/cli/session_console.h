#pragma once

#include <mutex>

#include "cli/progress.h"
#include "cli/reports.h"
#include "schedule/activity.h"
#include "schedule/runner.h"

namespace tidegate::cli {

// Shows the runs and sessions of one command as they go, and keeps them for its report.
class SessionConsole final : public SessionObserver {
 public:
  SessionConsole(Format format, bool is_dry) : format_(format), is_dry_(is_dry) {}

  // What follows is on behalf of that one, until the next call.
  void begin(const Runnable& runnable);

  // Of what could not even be tried.
  void fail(const Error& error);

  bool is_idle() const { return sessions_.empty(); }

  Observer& tables() override { return beacon_; }
  void say(const std::string& line) override;
  void print(std::string_view text) override;
  void ran(const RunRecord& record) override;
  void ended(const Runnable& runnable, const SessionRecord& record) override;

  // Prints the report, with `more` in it if that is JSON, and gives the exit status.
  Result<int> finish(const Json& more = Json::object());

 private:
  Format format_;
  bool is_dry_;
  Progress progress_;
  Beacon beacon_{progress_, this_host()};
  std::mutex mutex_;
  Runnable current_;
  std::vector<RunRecord> runs_;
  std::vector<NamedSession> sessions_;
  Result<void> printed_;
  bool has_failed_ = false;
  bool has_tried_ = false;  // Something has got further than its settings.
};

}  // namespace tidegate::cli
