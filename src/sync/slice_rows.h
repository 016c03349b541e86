#pragma once

#include "run/record_spool.h"
#include "sources/http/api_cursor.h"
#include "sources/http/pages.h"
#include "sources/singer/stream_rows.h"
#include "sync/window_load.h"

// From the records of an API's slices to a table's files. This is the same here and on a cluster's workers.
namespace tidegate {

// What stays the same for all slices of a run.
struct SliceRules {
  TableSpec spec;
  Micros started_at = 0;
  bool marks_rows = false;  // Slices may overlap, and with no key only a record's text tells that it has come before.
};

// What the slices so far have taught.
struct SliceState {
  Evidence columns;
  bool has_records = false;
  std::optional<ApiCursor> cursor;
};

struct SliceTally {
  ReadStats read;
  int64_t kept = 0;
  int64_t outside = 0;  // Of the window.
  Names warnings;
};

Window window_of(const Endpoint::Asking& slice, const SliceRules& rules);

// Whether it is a `window` table whose key, with those columns, is a date.
bool is_by_date(const TableSpec& spec, const Evidence& columns);

std::unexpected<Error> lacks_cursor(const TableSpec& spec, const std::string& lead, const arrow::Schema& columns);

// Types one slice's records, and keeps those of its whole pages that belong to it.
class SliceRows {
 public:
  // `rules` and `room` must outlive it.
  SliceRows(const SliceRules& rules, Window slice, const SliceState& before, SpoolRoom& room,
            std::function<void(int64_t)> on_rows);
  SliceRows(const SliceRows&) = delete;
  SliceRows& operator=(const SliceRows&) = delete;

  // Call it once. Its `on_wait` is left to the caller.
  Result<PageListener> listener();

  // Also after a failure.
  SliceState state() const;
  SliceTally tally() const;

  RecordSpool& kept() { return spool_; }
  const Result<void>& check_room() const { return stored_; }  // Whether a failure was the room's, and no record's.

 private:
  Result<void> append(const JsonValue& record, bool was_mended, size_t bytes);
  Result<void> take(Changes changes);

  const SliceRules& rules_;
  const TableSpec& spec_;
  Window slice_;
  SpoolRoom& room_;
  std::function<void(int64_t)> on_rows_;
  bool had_records_;
  std::optional<ApiCursor> cursor_;
  StreamRows rows_;
  WindowSieve sieve_;
  std::vector<uint64_t> marks_;  // Of the records that `rows_` holds.
  RecordSpool spool_;
  Result<void> stored_;
  SliceTally tally_;
  int64_t discarded_ = 0;
  size_t unflushed_ = 0;
  struct {
    int64_t kept = 0;
    int64_t read = 0;
    std::optional<ApiCursor> cursor;
  } sure_;  // As of the last whole page.
};

// Writes what `count` slices in a row have kept, but for the records that the slice before each has kept too.
Result<Staged> write_slices(Load& load, const Schema& columns, const SliceRules& rules, size_t count,
                            const std::function<Result<void>(size_t, const VisitChanges&)>& for_each);

// Reads a run's slices in their order, and holds their rows until they are written.
class Slices {
 public:
  virtual ~Slices() = default;

  // It fills `tally` also if it fails.
  virtual Result<void> read_next(SliceState& state, SliceTally& tally) = 0;

  // Those that were read since the last call.
  virtual Result<Staged> write(Load& load, const Schema& columns) = 0;

  // Call it last, whatever happened.
  virtual Result<void> clean_up() { return {}; }
};

}  // namespace tidegate
