#include "sync/pending.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>

#include "base/value_text.h"
#include "sources/change_log.h"
#include "sources/window.h"
#include "sync/log_run.h"
#include "sync/schema_change.h"

namespace tidegate {
namespace {

using Case = Differences::Case;
using IsPending = Differences::IsPending;

IsPending always(bool answer) {
  return [answer](Case, const arrow::RecordBatch&, int64_t) { return answer; };
}

// Through its text, since the lake may hold it in another type than the source compares it in.
std::optional<int64_t> cursor_at(const arrow::RecordBatch& rows, int64_t row, const std::string& cursor,
                                 CursorKind kind) {
  const std::shared_ptr<arrow::Array> values = rows.GetColumnByName(cursor);
  if (values->IsNull(row)) return std::nullopt;
  const Result<int64_t> value = parse_cursor(kind, value_text(*values, row));
  return value ? std::optional(*value) : std::nullopt;
}

// Whether a row that was stamped so could have been written again after the last run, and have got the same stamp.
bool is_too_coarse(int64_t value, const CursorPosition& position) {
  if (position.kind == CursorKind::id || !position.high || value < *position.high) return false;
  const Micros looked_at =
      position.pending.empty() ? position.floor.value_or(Mark()).taken_at : position.pending.back().taken_at;
  if (position.kind == CursorKind::date) return value >= day_of(looked_at) - 1;
  // A zoneless time is off by its zone, which is a whole number of quarter hours.
  const Micros apart = std::abs(looked_at - value);
  const bool is_near = position.kind == CursorKind::timestamptz
                           ? apart < 2 * one_second
                           : apart < 15 * one_hour && (apart + 2 * one_second) % (15 * one_minute) < 4 * one_second;
  return value % one_second == 0 && is_near;
}

Result<IsPending> pending_by_cursor(Source& source, const PipelineTable& spec, const Table& table,
                                    const Bookmark& bookmark, Differences& differences) {
  const CursorPosition position = TG_TRY(CursorPosition::from_json(bookmark.position));
  const int64_t lookback = TG_TRY(lookback_of(spec.source, position.kind));
  // The next run deletes the changed rows that no longer meet `where`. Others meet it again by now.
  if (!spec.source.where.empty() && !table.layout().key.empty()) {
    PlanRequest request = request_for(spec, 1);
    request.position = bookmark.position;
    request.columns = settled_columns(table.layout(), bookmark, bookmark.shape);
    const Plan plan = TG_TRY(source.plan(request));
    LookingSink sink([&](const Batch& rows) { return differences.excuse_if_extra(rows); },
                     [&](const Batch& keys) { return differences.excuse(keys); });
    for (const Task& task : plan.tasks) TG_TRY(source.read(task.work, sink));
    TG_TRY(plan.lease->release());
  }
  return [&spec, position, lookback](Case what, const arrow::RecordBatch& rows, int64_t row) {
    if (what == Case::extra) return spec.detects_deletes;
    const std::optional<int64_t> value = cursor_at(rows, row, spec.source.cursor, position.kind);
    if (!value) return true;
    if (what == Case::stood) return is_too_coarse(*value, position);
    return !position.floor || static_cast<Int128>(*value) + lookback >= position.floor->value;
  };
}

Result<IsPending> pending_by_window(const PipelineTable& spec, const Table& table, const Bookmark& bookmark) {
  const Coverage covered = TG_TRY(Coverage::from_json(bookmark.position));
  const TableSpec& source = spec.source;
  const CursorKind kind = TG_TRY(window_kind(source, *table.layout().columns->GetFieldByName(source.cursor)->type()));
  const Micros end = covered.spans.empty() ? earliest_time : covered.spans.back().to;
  const Window next{{end - source.window->lookback, end},
                    source.timezone.empty() ? source.window->session.zone() : source.timezone};
  return [&source, kind, from = next.values(kind).from](Case, const arrow::RecordBatch& rows, int64_t row) {
    return cursor_at(rows, row, source.cursor, kind) >= from;
  };
}

class ExcusingSink final : public ChangeSink {
 public:
  explicit ExcusingSink(Differences& differences) : differences_(differences) {}

  Result<void> take(Changes changes) override { return differences_.excuse(changes.rows); }
  Result<void> truncate() override {
    was_emptied = true;
    return {};
  }

  bool was_emptied = false;

 private:
  Differences& differences_;
};

// The log is read, and not released.
Result<IsPending> pending_by_log(Source& source, const PipelineTable& spec, const Table& table,
                                 const Bookmark& bookmark, Differences& differences) {
  if (source.log() == nullptr) return no_change_log(spec);
  const LogTable logged{spec.source, bookmark.position, bookmark.shape,
                        settled_columns(table.layout(), bookmark, bookmark.shape)};
  ExcusingSink sink(differences);
  const std::array<ChangeSink*, 1> sinks{&sink};
  const auto read = [&]() -> Result<void> {
    TG_TRY(std::move(TG_TRY(source.log()->plan({&logged, 1}))[0]));
    return TG_TRY(source.log()->read(sinks, [] { return false; })).tables[0].transform([](const TableRead&) {});
  };
  Result<void> done = read();
  source.log()->rest();
  if (!done && done.error().kind == ErrorKind::unlogged) done.error().hint = "run the pipeline, which copies it again";
  if (!done && done.error().kind == ErrorKind::lost)
    done.error().kind = ErrorKind::damaged;  // Unless a run has overtaken us.
  TG_TRY(within("its log, which says what has merely changed, cannot be read", done));
  return always(sink.was_emptied);
}

}  // namespace

Result<IsPending> find_pending(Source& source, const PipelineTable& spec, const Table& table, const Bookmark& bookmark,
                               Differences& differences) {
  switch (spec.source.method) {
    case Method::incremental: return pending_by_cursor(source, spec, table, bookmark, differences);
    case Method::log_based: return pending_by_log(source, spec, table, bookmark, differences);
    case Method::window: return pending_by_window(spec, table, bookmark);
    default: return always(false);
  }
}

}  // namespace tidegate
