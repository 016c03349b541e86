#include "sources/cursor.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/zone.h"

namespace tidegate {
namespace {

constexpr size_t most_pending_marks = 16;

// A server reads its clock for a transaction just before it lists the transaction as open. A mark stays this far
// behind the clock so that it does not pass a transaction caught between the two.
constexpr Micros stamp_margin = one_second;

// The cursor value that a row stamped now would have. Ids have none.
std::optional<int64_t> present(CursorKind kind, const SourceClock& clock) {
  if (kind == CursorKind::id) return std::nullopt;
  if (kind == CursorKind::date) return day_of(clock.wall);
  return kind == CursorKind::timestamp ? clock.wall : clock.instant;
}

void update(Mark& mark, const OpenTransactions& open) {
  const auto keep_among = [](Names& names, const Names& still_open) {
    std::erase_if(names, [&](const std::string& name) { return !std::ranges::contains(still_open, name); });
  };
  if (mark.running.empty()) return keep_among(mark.prepared, open.prepared);
  keep_among(mark.running, open.running);
  if (mark.running.empty()) mark.prepared = open.prepared;
}

// Adds `fresh` if there is one, waits a moment, and moves the floor to the newest mark that has settled.
Result<void> settle(CursorPosition& position, std::optional<Mark> fresh, CursorProbe& probe, Micros patience) {
  std::vector<Mark>& marks = position.pending;
  if (!fresh && marks.empty()) return {};
  OpenTransactions open = TG_TRY(probe.open_transactions());
  for (Mark& mark : marks) update(mark, open);
  // What has outlasted a whole run will hardly end in the next moment.
  const Micros deadline = steady_now() + (std::ranges::all_of(marks, &Mark::settled) ? patience : 0);
  if (fresh) {
    fresh->running = open.running;
    if (open.running.empty()) fresh->prepared = open.prepared;
    marks.push_back(*std::move(fresh));
  }
  for (Micros pause = 2000; !marks.back().settled() && steady_now() < deadline; pause += pause / 2) {
    TG_TRY(pause_for(std::min(pause, deadline - steady_now())));
    open = TG_TRY(probe.open_transactions());
    for (Mark& mark : marks) update(mark, open);
  }

  const auto newest = std::ranges::find_last_if(marks, &Mark::settled).begin();
  if (newest != marks.end()) {
    position.floor = *newest;
    marks.erase(marks.begin(), newest + 1);
  }
  // Forgetting a mark only makes the floor move later.
  if (marks.size() > most_pending_marks) marks.erase(marks.begin() + 1);
  return {};
}

std::optional<int64_t> start_of_read(const Mark& floor, CursorKind kind, int64_t lookback, const SourceClock& clock) {
  int64_t from = floor.value;
  if (kind == CursorKind::timestamp) {
    // Rows stamped after the clocks went back look older than the floor.
    const auto went_back_to = is_time_zone(clock.zone)
                                  ? clocks_went_back_to(clock.zone, floor.taken_at - one_hour, clock.instant)
                                  : from - one_hour;
    from = std::min(from, went_back_to.value_or(from));
  }
  const int64_t least = kind == CursorKind::id     ? INT64_MIN
                        : kind == CursorKind::date ? day_of(earliest_time)
                                                   : earliest_time;
  if (from < least + lookback) return std::nullopt;
  return from - lookback;
}

// What has changed since the last witness.
struct Signs {
  bool lower_ids = false;
  bool first_row = false;
  bool last_row = false;
  bool files = false;
};

std::string digest_of(const Names& values, size_t width) {
  return digest(
      compact_json(Names(values.begin(), values.begin() + static_cast<ptrdiff_t>(std::min(width, values.size())))));
}

Result<Signs> take_witness(CursorStep& step, int64_t high, CursorProbe& probe) {
  const Names columns = probe.witnessed_columns();
  const std::optional<int64_t> least = columns.empty() ? std::nullopt : TG_TRY(probe.least());
  if (!least) return Signs();
  const size_t width = columns.size();
  const Names first_row = TG_TRY(probe.row_at(*least));
  const Witness& fresh =
      step.next.witness.emplace(width, digest_of(columns, width), TG_TRY(probe.files()), *least,
                                digest_of(first_row, width), digest_of(TG_TRY(probe.row_at(high)), width));
  const std::optional<Witness>& last = step.previous.witness;
  if (!last || !step.previous.high || *least > *step.previous.high) return Signs();
  Signs signs{.lower_ids = *least < last->least, .files = fresh.files != last->files};
  if (digest_of(columns, last->width) != last->columns) return signs;
  signs.first_row = signs.lower_ids || (*least == last->least && digest_of(first_row, last->width) != last->first_row);
  signs.last_row = digest_of(TG_TRY(probe.row_at(*step.previous.high)), last->width) != last->last_row;
  return signs;
}

// Ids below our marks may be given out again: in an emptied table, after the newest rows were deleted, or after a
// restart that has already passed the bookmark.
Result<void> look_for_reused_ids(const TableSpec& spec, std::optional<int64_t> high, CursorProbe& probe,
                                 CursorStep& step) {
  const CursorPosition& previous = step.previous;
  const bool fell = high < previous.high && !previous.set_by_hand;
  const Signs signs = high ? TG_TRY(take_witness(step, *high, probe)) : Signs();
  const bool replaced = signs.last_row && (signs.first_row || signs.files);
  const bool undercut = signs.lower_ids && step.from > step.next.witness->least;
  if (!fell && !replaced && !undercut) return {};
  step.from.reset();
  step.next.floor.reset();
  step.next.pending.clear();
  if (!high) return {};
  const std::string fall =
      fmt::format("its greatest {} fell from {} to {}", printable(spec.cursor), *previous.high, *high);
  if (fell && signs.first_row)
    return fail(ErrorKind::changed, "its ids have started again: " + fall + ", and its first row is another");
  step.warnings.push_back(
      fell       ? fall + ", so every row is read again"
      : replaced ? "it seems to have been refilled, as if its ids had started again, so every row is read again"
                 : "it has gained ids below its least, so every row is read again. If its sequence has "
                   "started again, this cursor will miss later rows until they pass the bookmark");
  return {};
}

}  // namespace

Result<int64_t> lookback_of(const TableSpec& spec, CursorKind kind) {
  const bool is_id = kind == CursorKind::id;
  const Micros usual = is_id ? 0 : kind == CursorKind::date ? one_day : 5 * one_minute;
  const Lookback lookback = spec.lookback.value_or(Lookback{usual, !is_id});
  if (lookback.amount != 0 && lookback.is_time == is_id) {
    return spec.wrong("lookback", fmt::format("has a lookback that does not suit its cursor {}", quote(spec.cursor)),
                      is_id ? "an id cursor takes a count of ids, as in `lookback: 1000`"
                            : "a time cursor takes a length of time, as in `lookback: 10m`");
  }
  return kind == CursorKind::date ? (lookback.amount + one_day - 1) / one_day : lookback.amount;
}

Result<CursorStep> step_cursor(const PlanRequest& request, CursorKind kind, CursorProbe& probe, Micros patience) {
  const TableSpec& spec = request.table;
  const int64_t lookback = TG_TRY(lookback_of(spec, kind));
  CursorStep step{.rereads = request.rereads, .previous = {.kind = kind}};
  if (!request.position.is_null()) step.previous = TG_TRY(CursorPosition::from_json(request.position));
  const CursorPosition& previous = step.previous;
  if (previous.kind != kind) {
    return fail(ErrorKind::changed, fmt::format("the type of its cursor {} has changed", quote(spec.cursor)));
  }

  SourceClock clock = TG_TRY(probe.clock());
  if (!spec.timezone.empty()) clock = {clock.instant, wall_clock(spec.timezone, clock.instant), spec.timezone};
  const std::optional<int64_t> limit = present(kind, clock);
  const std::optional<int64_t> high = TG_TRY(probe.greatest(limit));

  if (previous.floor && !step.rereads) step.from = start_of_read(*previous.floor, kind, lookback, clock);
  CursorPosition& next = step.next;
  next = {.kind = kind,
          .high = high ? high : previous.high,
          .floor = previous.floor,
          .pending = previous.pending,
          .witness = previous.witness};
  if (kind == CursorKind::id) TG_TRY(look_for_reused_ids(spec, high, probe, step));

  std::optional<Mark> fresh;
  if (high && (high != previous.high || (!next.floor && next.pending.empty()))) {
    const bool is_time = kind == CursorKind::timestamp || kind == CursorKind::timestamptz;
    fresh = Mark{.value = is_time ? std::min(*high, *limit - stamp_margin) : *high, .taken_at = clock.instant};
  }
  TG_TRY(settle(next, std::move(fresh), probe, patience));
  return step;
}

void CursorStep::describe(const TableSpec& spec, Plan& plan) const {
  plan.position = next.to_json();
  plan.moved = next.high != previous.high || next.floor != previous.floor || next.pending != previous.pending ||
               previous.set_by_hand || rereads;
  if (from) plan.summary = fmt::format("{} >= {}", printable(spec.cursor), format_cursor(next.kind, *from));
  plan.warnings.insert(plan.warnings.end(), warnings.begin(), warnings.end());
}

std::unexpected<Error> unfit_cursor(const TableSpec& spec, std::string_view type) {
  return spec.wrong("replication_key", fmt::format("cannot use {} ({}) as its cursor", quote(spec.cursor), type),
                    "choose a timestamp, a date or an integer that rises whenever a row is written, or use "
                    "`replication_method: full`");
}

}  // namespace tidegate
