#include "sync/slice_rows.h"

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>

#include "base/arrow_result.h"
#include "lake/batches.h"

namespace tidegate {
namespace {

constexpr size_t batch_bytes = size_t{4} << 20;

// A marked row has one more column, at the end: the hash of its record, or this if no other slice can keep it.
constexpr uint64_t unique = 0;

// Takes the marks off, and leaves out as many equal rows as the slice before had.
class Overlap {
 public:
  void next_slice() {
    std::ranges::sort(earlier_ = std::exchange(marks_, {}));
    repeats_.assign(earlier_.size(), 0);
  }

  Result<Changes> remove_from(const Changes& changes) {
    const int last = changes.rows->num_columns() - 1;
    const arrow::UInt64Array marks(changes.rows->column_data(last));
    std::vector<uint32_t> chosen;
    for (uint32_t row = 0; row < marks.length(); ++row) {
      if (!is_repeated(marks.Value(row))) chosen.push_back(row);
    }
    Batch rows = TG_TRY(take_rows(TG_TRY(checked(changes.rows->RemoveColumn(last))), chosen));
    return Changes{std::move(rows), std::vector(chosen.size(), Change::update)};
  }

 private:
  bool is_repeated(uint64_t mark) {
    if (mark == unique) return false;
    marks_.push_back(mark);
    const auto equal = std::ranges::equal_range(earlier_, mark);
    return !equal.empty() && repeats_[equal.begin() - earlier_.begin()]++ < equal.size();
  }

  std::vector<uint64_t> marks_;
  std::vector<uint64_t> earlier_;
  std::vector<size_t> repeats_;  // At the first of each of those.
};

}  // namespace

Window window_of(const Endpoint::Asking& slice, const SliceRules& rules) {
  return {slice.span.value_or(Span{earliest_time, rules.started_at}), rules.spec.endpoint->zone};
}

bool is_by_date(const TableSpec& spec, const Evidence& columns) {
  const Evidence* key = spec.method == Method::window ? columns.find(spec.cursor) : nullptr;
  const Type type = key != nullptr ? destination_of(spec, spec.cursor, *key).type : nullptr;
  return type && type->id() == arrow::Type::DATE32;
}

std::unexpected<Error> lacks_cursor(const TableSpec& spec, const std::string& lead, const arrow::Schema& columns) {
  Names names = columns.field_names();
  std::erase(names, spec.cursor);
  return fail(lead + quote(spec.cursor) + ", which is the table's replication_key",
              suggest(spec.cursor, names, listing("`flatten` lifts nested members; the columns are", names)));
}

SliceRows::SliceRows(const SliceRules& rules, Window slice, const SliceState& before, SpoolRoom& room,
                     std::function<void(int64_t)> on_rows)
    : rules_(rules),
      spec_(rules.spec),
      slice_(std::move(slice)),
      room_(room),
      on_rows_(std::move(on_rows)),
      had_records_(before.has_records),
      cursor_(before.cursor),
      rows_(spec_, before.columns, {}, [this](Changes changes) { return take(std::move(changes)); }),
      sieve_(spec_.cursor),
      sure_{.cursor = cursor_} {}

Result<PageListener> SliceRows::listener() {
  if (had_records_) TG_TRY(rows_.go_on());
  return PageListener{.on_record = [this](const JsonValue& record, bool was_mended,
                                          size_t bytes) { return append(record, was_mended, bytes); },
                      .on_page = [this]() -> Result<void> {
                        TG_TRY(rows_.flush());
                        sure_ = {tally_.kept, rows_.count(), cursor_};
                        return {};
                      },
                      .on_retry = [this]() -> Result<void> {
                        TG_TRY(rows_.flush());
                        spool_ = spool_.split_off(tally_.kept = sure_.kept);
                        discarded_ += rows_.count() - std::exchange(sure_.read, rows_.count());
                        cursor_ = sure_.cursor;
                        return {};
                      },
                      .on_warning = [this](const std::string& text) { tally_.warnings.push_back(text); }};
}

Result<void> SliceRows::append(const JsonValue& record, bool was_mended, size_t bytes) {
  TG_TRY(rows_.append(record, nullptr, was_mended));
  if (rules_.marks_rows) {
    const bool may_repeat = spec_.method != Method::window || is_by_date(spec_, rows_.columns());
    marks_.push_back(may_repeat ? std::hash<std::string>()(record.json()) : unique);
  }
  tally_.read.bytes += static_cast<int64_t>(bytes);
  return (unflushed_ += bytes) < batch_bytes ? Result<void>() : rows_.flush();
}

Result<void> SliceRows::take(Changes changes) {
  Batch& rows = changes.rows;
  unflushed_ = 0;
  on_rows_(rows->num_rows());
  // What lies beyond the slice must not move the bookmark past those that have yet to be read.
  if (spec_.method == Method::incremental)
    TG_TRY(ApiCursor::raise(cursor_, spec_, rows, std::min(slice_.span.to, rules_.started_at)));
  const std::shared_ptr<arrow::Array> times = rows->GetColumnByName(spec_.cursor);
  if (spec_.method == Method::window && (!times || times->null_count() > 0))
    return lacks_cursor(spec_, "a record has no ", *rows->schema());
  if (rules_.marks_rows) {
    const auto marks =
        std::make_shared<arrow::UInt64Array>(rows->num_rows(), arrow::Buffer::FromVector(std::exchange(marks_, {})));
    rows = TG_TRY(checked(rows->AddColumn(rows->num_columns(), "", marks)));
  }
  if (spec_.method == Method::window) {
    rows = TG_TRY(sieve_.sift(rows, slice_.values(TG_TRY(window_kind(spec_, *times->type())))));
    changes.kinds.assign(rows->num_rows(), Change::update);
  }
  tally_.kept += rows->num_rows();
  if (!changes.kinds.empty()) stored_ = spool_.add(std::move(changes), room_);
  return stored_;
}

SliceState SliceRows::state() const { return {rows_.columns(), had_records_ || rows_.count() > 0, cursor_}; }

SliceTally SliceRows::tally() const {
  SliceTally tally = tally_;
  tally.read.rows = rows_.count() - discarded_;
  tally.read.losses = rows_.losses();
  tally.outside = sieve_.outside();
  tally.warnings.insert(tally.warnings.end(), rows_.notes().begin(), rows_.notes().end());
  return tally;
}

Result<Staged> write_slices(Load& load, const Schema& columns, const SliceRules& rules, size_t count,
                            const std::function<Result<void>(size_t, const VisitChanges&)>& for_each) {
  return write_records(load, columns, rules.spec, [&](const VisitChanges& visit) -> Result<void> {
    Overlap overlap;
    for (size_t slice = 0; slice < count; ++slice) {
      overlap.next_slice();
      TG_TRY(for_each(slice, [&](Changes changes) -> Result<void> {
        if (rules.marks_rows) changes = TG_TRY(overlap.remove_from(changes));
        return changes.kinds.empty() ? Result<void>() : visit(std::move(changes));
      }));
    }
    return {};
  });
}

}  // namespace tidegate
