#pragma once

#include <optional>
#include <string>
#include <vector>

#include "project/pipeline.h"
#include "run/record.h"
#include "sources/change_log.h"

namespace tidegate {

struct TableStatus {
  std::string name;
  std::string method;
  std::string bookmark;                // For people. Empty if there is none.
  Json state;                          // Its entry in state.json, or null.
  std::optional<TableRecord> last;     // From the newest run that had this table.
  std::optional<Micros> succeeded_at;  // The start of the newest run that brought it up to date.
  std::optional<int64_t> rows;         // As any reader counts them.
  std::optional<Micros> changed_at;    // When rows last came or went.
  Json position;                       // Its bookmark's. Null if it has none, or that was reset.
  Json log_position;                   // Null unless it follows a log.
  std::optional<int64_t> lag_bytes;    // Of the log since then.
  Names notes;
};

struct NextRun {
  std::string kind;
  std::string schedule;  // As it is written.
  std::string zone;
  Micros session = 0;
  Micros due_at = 0;
};

// Of a model or a workflow too.
struct PipelineStatus {
  std::string name;
  bool is_model = false;
  bool is_workflow = false;
  Json last_session;               // Of a workflow. May be null.
  std::vector<NextRun> next_runs;  // The soonest first.
  std::string running_in;          // The process that has its turn. May be empty.
  std::optional<RunRecord> last_run;
  std::optional<LogHealth> log;
  std::vector<TableStatus> tables;
  std::vector<Error> problems;  // A failed last run, a table that cannot be opened, one older than `max_age`.
  Names warnings;

  Json to_json() const;
};

// Reads the bucket. It asks the source only about its change log, and does without that if it cannot be reached.
Result<PipelineStatus> read_status(const Pipeline& pipeline, std::optional<Micros> max_age, bool asks_source = true);

}  // namespace tidegate
