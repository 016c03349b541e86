#pragma once

#include "lake/checkpoints.h"
#include "run/executor.h"
#include "run/record.h"

namespace tidegate {

// What lets a long load go on after a failure.
struct Resumption {
  Checkpoints checkpoints;
  std::string settings;
  std::vector<Checkpoints::Entry> entries;  // As PlanRequest::finished lists them.
};

// The loop that everything goes through: a plan's tasks, into files, into one commit with the next bookmark.
struct Transfer {
  TaskReader& source;
  Plan& plan;
  Table& table;
  Load::Options options;
  Json bookmark;
  OnRows on_rows;
  const Resumption* resumption = nullptr;

  // May be null. Hears what was read and what that would change, and its failure prevents the commit.
  std::function<Result<void>(const ReadStats&, const RowCounts&)> approve;

  // May be null. Is given back as soon as the source is let go, if little but waiting for the store is then left.
  Permit* permit = nullptr;

  // Fills in the counts and warnings of `record`. After a failure the table is as it was, unless the failure
  // is ErrorKind::unknown or `record.changed` is set.
  Result<void> run(Executor& executor, TableRecord& record);
};

// Begins a load, lets `work` fill and commit it, and cleans up after it.
Result<void> with_load(Table& table, Load::Options options, TableRecord& record,
                       const std::function<Result<void>(Load&)>& work);

void note_reading(const ReadStats& read, TableRecord& record);

// Adds a commit's counts and warnings to `record`.
void note_commit(const Load& load, const ReadStats& read, const Committed& committed, TableRecord& record);

// Calls `attempt` again while it fails with ErrorKind::conflict, a few times and after growing pauses.
Result<void> retry_conflicts(const std::function<Result<void>()>& attempt);

}  // namespace tidegate
