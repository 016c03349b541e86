#pragma once

#include "run/transfer.h"
#include "sync/schema_change.h"
#include "sync/window_load.h"

namespace tidegate {

// One table's part of a run, unless its changes come from a log.
class TableRun {
 public:
  // `why` is for a `log_based` table that has a position: what keeps it from going on from there. And `so_far`
  // is what this run has done to it before. It holds one of `permits` whenever it uses the source or has much to
  // compute.
  TableRun(const DatabaseContext& context, Permits& permits, const PipelineTable& spec, const std::optional<Error>& why,
           const TableRecord& so_far);

  // A failure is in the record.
  TableReport run() &&;

 private:
  struct Prepared;

  const Pipeline& pipeline() const { return context_.pipeline(); }
  std::string title() const { return context_.title(spec_); }

  Result<Micros> take_permit();
  Result<void> attempt();
  Result<void> load(Table& table, std::optional<Resumption>& resumption);
  PlanRequest first_request() const;
  Result<Prepared> prepare_afresh(const Table& table, std::optional<Resumption>& resumption) const;
  Result<std::optional<SchemaChange>> continue_history(const Table& table, PlanRequest request, Plan& plan) const;
  Result<Prepared> prepare_from(const Table& table, const Bookmark& from) const;

  const DatabaseContext& context_;
  const PipelineTable& spec_;
  Permit permit_;
  int width_ = 1;                            // How many tasks run at once.
  std::optional<std::string> reload_cause_;  // Set once `on_schema_change: reload` has come into force.
  std::optional<std::string> copy_cause_;
  Micros started_at_ = steady_now();
  std::optional<WindowLoad> window_;
  Names earlier_warnings_;
  TableReport report_;
};

}  // namespace tidegate
