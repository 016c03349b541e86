#pragma once

#include "run/executor.h"
#include "run/observer.h"
#include "sync/bookmark.h"
#include "sync/run_pipeline.h"
#include "sync/target.h"

// How a table's part of a run begins and ends, whether its rows come by query or from a log.
namespace tidegate {

struct RunContext {
  const Target& target;
  const RunOptions& options;
  LocalExecutor& executor;
  Observer& observer;

  const Pipeline& pipeline() const { return target.pipeline(); }
  std::string title(const PipelineTable& spec) const { return pipeline().name + "." + spec.name; }
};

struct DatabaseContext : RunContext {
  Source& source;
  bool on_cluster = false;
};

struct TableReport {
  TableRecord record;
  std::optional<Json> state;     // Its entry for state.json, if it has been brought up to date.
  std::optional<Json> position;  // And then, what it has committed.
  bool swept = false;

  static TableReport begin(const PipelineTable& spec);
};

// Finishes what a run that was killed just after its commit left undone. Then gives the bookmark to go on from, or
// nothing if the table is to be loaded afresh, as it is with `reloads`.
Result<std::optional<Bookmark>> starting_point(const RunContext& context, const PipelineTable& spec, Table& table,
                                               bool reloads = false);

// Reports where the table now stands, and does the upkeep that is due. `before_rewriting` is as in UpkeepOptions.
Result<void> conclude(const RunContext& context, const PipelineTable& spec, Table& table, TableReport& report,
                      const std::function<Result<void>()>& before_rewriting = nullptr);

// Adds the ways of loading the table again to an error of ErrorKind::changed.
void offer_reload(const Pipeline& pipeline, const PipelineTable& spec, Error& error);

// Opens the table for `load`, again after a conflict, and once more with `reloads` where `on_schema_change` asks for
// that. A failure is in the record.
using LoadTable = std::function<Result<void>(Table& table, bool reloads, TableReport& report)>;
TableReport run_table(const RunContext& context, const PipelineTable& spec, const LoadTable& load);

}  // namespace tidegate
