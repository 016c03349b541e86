#pragma once

#include <string>
#include <vector>

#include "cli/console.h"
#include "schedule/session_log.h"
#include "sync/maintain.h"
#include "sync/status.h"

// What the commands print, in each format. Times in the table format are in `timezone`; the others use UTC.
namespace tidegate::cli {

// A header and a row for each object.
std::string csv_of(const Json& objects, const Names& keys);

struct NamedSession {
  std::string name;
  std::string zone;
  SessionRecord record;
};

// "[2026-04-27T06:00:00+00:00] SUCCESS  0.4s"
std::string session_summary(const NamedSession& session);
std::string sessions_report(const std::vector<NamedSession>& sessions, Format format);

// As JSON it has the members of `more` too.
std::string run_report(const std::vector<RunRecord>& runs, const std::vector<NamedSession>& sessions, const Json& more,
                       Format format);
// One of the runs of `run --follow`: a line of JSON, rows of CSV, or a line for each table that changed.
std::string follow_report(const RunRecord& run, Format format, const std::string& timezone, bool is_first);
std::string status_report(const std::vector<PipelineStatus>& pipelines, Format format, const std::string& timezone);
std::string logs_report(const std::vector<RunRecord>& runs, Format format, const std::string& timezone);

std::string maintenance_report(const std::vector<Maintenance>& pipelines, Format format);

// Each is as Partition::to_json gives it.
std::string partitions_report(const Json& partitions, Format format, const std::string& timezone);

// `state` is as in state.json.
std::string state_report(const Json& state, Format format);

}  // namespace tidegate::cli
