#pragma once

#include "lake/differences.h"
#include "sync/table_steps.h"

namespace tidegate {

// Tells `differences` which rows have merely changed since `bookmark` was committed, so that the next run brings them
// up to date. It may ask the source, and must come after the source's rows have been read. `spec` must outlive the
// result.
Result<Differences::IsPending> find_pending(Source& source, const PipelineTable& spec, const Table& table,
                                            const Bookmark& bookmark, Differences& differences);

// A sink for whoever only looks at rows.
struct LookingSink final : Sink {
  LookingSink(VisitBatch at_rows, VisitBatch at_removed)
      : on_rows(std::move(at_rows)), on_removed(std::move(at_removed)) {}

  Result<void> upsert(const Batch& rows) override { return on_rows ? on_rows(rows) : Result<void>(); }
  Result<void> remove(const Batch& keys) override { return on_removed ? on_removed(keys) : Result<void>(); }
  Result<void> keep(const Batch& /*keys*/) override { return {}; }
  void keep_all() override {}

  VisitBatch on_rows, on_removed;  // Either may be null.
};

}  // namespace tidegate
