#include "cli/session_console.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "cli/commands.h"

namespace tidegate::cli {

void SessionConsole::begin(const Runnable& runnable) {
  current_ = runnable;
  if (!is_dry_) beacon_.begin(runnable.bucket, runnable.name);
}

void SessionConsole::fail(const Error& error) {
  if (error.kind != ErrorKind::interrupted) progress_.say(error_text(error));
  has_failed_ = true;
  has_tried_ = has_tried_ || error.kind != ErrorKind::config;
}

void SessionConsole::say(const std::string& line) { progress_.say(printable(line) + "\n"); }

// A report that programs read has standard output to itself.
void SessionConsole::print(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  if (format_ != Format::table) progress_.say(std::string(text));
  if (format_ == Format::table && printed_) printed_ = cli::print(text).and_then(flush_output);
}

void SessionConsole::ran(const RunRecord& record) {
  const std::scoped_lock lock(mutex_);
  runs_.push_back(record);
  // A workflow says so itself, unless it makes up for the failure.
  if (current_.workflow) return;
  if (const auto& error = record.error; error && error->kind != ErrorKind::interrupted)
    progress_.say(error_text({.message = record.pipeline + ": " + error->message, .hint = error->hint}));
  has_failed_ = has_failed_ || record.outcome() != Outcome::success;
  has_tried_ = has_tried_ || !record.has_only_wrong_settings();
}

void SessionConsole::ended(const Runnable& runnable, const SessionRecord& record) {
  const std::scoped_lock lock(mutex_);
  sessions_.push_back({runnable.name, runnable.timing->zone, record});
  if (record.status == SessionStatus::skipped)
    say(fmt::format("{}: {}", runnable.name, session_summary(sessions_.back())));
  if (runnable.name != current_.name || record.status == SessionStatus::skipped) return;
  const bool is_told = !runnable.workflow && has_failed_ && !runs_.empty() && runs_.back().session == record.time;
  if (record.error && !is_told) fail(*record.error);
  has_tried_ = has_tried_ || runnable.workflow;
}

Result<int> SessionConsole::finish(const Json& more) {
  TG_TRY(printed_);
  TG_TRY(cli::print(run_report(runs_, sessions_, more, format_)));
  if (has_failed_) TG_TRY(check_interrupt());
  // Status 2 promises that nothing was done.
  return !has_failed_ ? exit_done : has_tried_ ? exit_failed : exit_usage;
}

}  // namespace tidegate::cli
