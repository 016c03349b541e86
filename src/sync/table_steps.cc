#include "sync/table_steps.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "run/transfer.h"
#include "sync/state.h"

namespace tidegate {
namespace {

// The rows are committed by now, so a failure here is only a warning, and losing a race is not even that.
void keep_up_table(const RunContext& context, const PipelineTable& spec, Table& table, TableReport& report,
                   const std::function<Result<void>()>& before_rewriting) {
  TableRecord& record = report.record;
  const UpkeepOptions options{.retention = spec.keeping.retention,
                              .rewrites = spec.keeping.rewrites,
                              .compacts = record.changed && (!record.whole || table.layout().keeps_versions()),
                              .rows_superseded = record.updated + record.deleted,
                              .threads = context.executor.threads(),
                              .before_rewriting = before_rewriting};
  UpkeepDone done;
  const Result<void> kept = keep_up(table, context.target.checkpoints(spec.name), options, done);
  if (!kept && kept.error().kind != ErrorKind::conflict) {
    record.warnings.push_back("its rows are up to date, but its upkeep failed: " + kept.error().message);
  }
  if (done.swept || done.to_json() != UpkeepDone().to_json()) record.upkeep = done.to_json();
  report.swept = done.swept;
}

}  // namespace

TableReport TableReport::begin(const PipelineTable& spec) {
  return {.record = {.name = spec.name, .method = std::string(name_of(spec.source.method))}};
}

Result<std::optional<Bookmark>> starting_point(const RunContext& context, const PipelineTable& spec, Table& table,
                                               bool reloads) {
  if (!context.options.dry_run) TG_TRY(table.publish().and_then([&] { return table.check_writable(); }));
  const bool afresh = context.options.full || reloads || !table.exists();
  if (!afresh && !table.state() && !table.folder().was_moved()) TG_TRY(table.presume_state());
  std::optional<Bookmark> bookmark = TG_TRY(Bookmark::of(table));
  if (afresh || (bookmark && bookmark->reset && !context.target.other_owner(table))) return std::nullopt;
  const std::string reload = reload_hint(context.pipeline(), spec);
  if (table.folder().was_moved()) {
    return fail(
        fmt::format("it was written at {} and has been moved or copied, but Iceberg names files by their whole path",
                    printable(table.metadata().location())),
        "move it back, or " + reload);
  }
  if (!bookmark) {
    return fail(
        "another engine has made it or changed its rows or key columns, so no bookmark says which rows it holds",
        "roll it back to a snapshot of tidegate's, or " + reload);
  }
  TG_TRY(context.target.check_owner(
      table, "give it another `rename` or `target.prefix`; or, to take that table over, " + reload));
  TG_TRY(bookmark->check_settings(context.pipeline(), spec, table.layout()));
  return bookmark;
}

Result<void> conclude(const RunContext& context, const PipelineTable& spec, Table& table, TableReport& report,
                      const std::function<Result<void>()>& before_rewriting) {
  const Bookmark reached = *TG_TRY(Bookmark::of(table));
  report.record.bookmark = TG_TRY(reached.describe());
  report.state = TG_TRY(state_entry(reached));
  report.position = reached.position;
  if (!report.record.whole) report.record.full_load = reached.full_load;
  std::ranges::move(TG_TRY(reached.notes()), std::back_inserter(report.record.warnings));
  keep_up_table(context, spec, table, report, before_rewriting);
  return {};
}

void offer_reload(const Pipeline& pipeline, const PipelineTable& spec, Error& error) {
  error.hint = reload_hint(pipeline, spec) +
               (pipeline.file.empty() ? "" : ", or have that done by `on_schema_change: reload`") +
               (error.hint.empty() ? "" : "; or, " + error.hint);
}

TableReport run_table(const RunContext& context, const PipelineTable& spec, const LoadTable& load) {
  const Micros start = steady_now();
  TableReport report = TableReport::begin(spec);
  bool reloads = false;
  const auto attempt = [&](this const auto& self) -> Result<void> {
    TG_TRY(check_interrupt());
    Table table = TG_TRY(context.target.open_table(spec.name));
    Result<void> result = catching([&] { return load(table, reloads, report); });
    if (result || result.error().kind != ErrorKind::changed) return table.unless_overtaken(result);
    if (spec.keeping.reloads && !std::exchange(reloads, true)) {
      report.record.warnings.push_back(result.error().message + ", so it is loaded again");
      return self();
    }
    offer_reload(context.pipeline(), spec, result.error());
    return result;
  };
  if (const Result<void> result = retry_conflicts([&] { return catching(attempt); }); !result)
    report.record.error = result.error();
  report.record.duration = steady_now() - start;
  context.observer.finished(context.title(spec), report.record);
  return report;
}

}  // namespace tidegate
