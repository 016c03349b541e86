#include "sources/http/api_cursor.h"

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include "base/zone.h"
#include "sources/window.h"

namespace tidegate {
namespace {

constexpr size_t most_slices = 100'000;

template <typename Value>
std::optional<int64_t> greatest_of(const arrow::ArrayData& values) {
  std::optional<int64_t> greatest;
  for (int64_t row = 0; row < values.length; ++row) {
    if (values.IsValid(row))
      greatest = std::max<int64_t>(greatest.value_or(INT64_MIN), values.GetValues<Value>(1)[row]);
  }
  return greatest;
}

// Whole days end at midnight, since many APIs take only dates.
Micros end_of_slice(const Endpoint& endpoint, Micros from) {
  if (endpoint.slice % one_day != 0) return from + endpoint.slice;
  return instant_of(endpoint.zone, day_of(wall_clock(endpoint.zone, from)) * one_day + endpoint.slice);
}

}  // namespace

Result<ApiCursor> ApiCursor::parse(std::string_view text) {
  if (const auto id = parse_integer(text)) return ApiCursor{CursorKind::id, *id};
  const std::optional<ParsedTime> time = parse_timestamp(text);
  if (!time) {
    return fail(ErrorKind::config, quote(text) + " is not an id, a date or a time",
                "write one such as 1200, 2026-04-27 or 2026-04-27T06:00:00Z");
  }
  if (text.size() == 10) return ApiCursor{CursorKind::date, day_of(time->time)};
  return ApiCursor{time->has_offset ? CursorKind::timestamptz : CursorKind::timestamp, time->time};
}

Result<ApiCursor> ApiCursor::less_lookback(const TableSpec& spec) const {
  return ApiCursor{kind, value - TG_TRY(lookback_of(spec, kind))};
}

std::optional<Micros> ApiCursor::instant(const std::string& zone) const {
  if (kind == CursorKind::id) return std::nullopt;
  return kind == CursorKind::timestamptz ? value : instant_of(zone, kind == CursorKind::date ? value * one_day : value);
}

ApiCursor ApiCursor::at(Micros instant, const std::string& zone) const {
  const Micros wall = wall_clock(zone, instant);
  return {kind, kind == CursorKind::date ? day_of(wall) : kind == CursorKind::timestamp ? wall : instant};
}

void ApiCursor::raise(std::optional<ApiCursor>& greatest, const std::string& zone) const {
  if (!greatest || instant(zone).value_or(value) > greatest->instant(zone).value_or(greatest->value)) greatest = *this;
}

Result<void> ApiCursor::raise(std::optional<ApiCursor>& greatest, const TableSpec& spec, const Batch& rows,
                              Micros present) {
  const std::shared_ptr<arrow::Array> keys = rows->GetColumnByName(spec.cursor);
  if (!keys || keys->null_count() == keys->length()) return {};
  const Result<CursorKind> kind =
      arrow::is_integer(keys->type_id()) ? CursorKind::id : window_kind(spec, *keys->type());
  if (!kind) return unfit_cursor(spec, type_name(*keys->type()));
  ApiCursor found{*kind, *(keys->type()->byte_width() == 4 ? greatest_of<int32_t>(*keys->data())
                                                           : greatest_of<int64_t>(*keys->data()))};
  const std::string& zone = spec.endpoint->zone;
  if (found.instant(zone) > present) found = found.at(present, zone);
  if (greatest && (greatest->kind == CursorKind::id) != (found.kind == CursorKind::id)) {
    return spec.wrong(
        "replication_key",
        fmt::format("has the bookmark {}, but its key is a {}", greatest->text(), type_name(*keys->type())),
        "write `start` as the key's values are, or name a key that counts seconds in `unix_times`");
  }
  found.raise(greatest, zone);
  return {};
}

Result<std::vector<Endpoint::Asking>> slices_of(const Endpoint& endpoint, Span span, const Session* session) {
  const bool by_session = endpoint.uses_session && session != nullptr;
  if (!by_session && !endpoint.uses_span) return std::vector<Endpoint::Asking>{{.span = span}};
  std::vector<Endpoint::Asking> slices;
  for (Micros from = span.from; from < span.to; from = slices.back().span->to) {
    if (slices.size() == most_slices)
      return fail("its range has more than 100,000 slices", "set a longer `slice`, or a later `start`");
    Endpoint::Asking& slice = slices.emplace_back();
    if (by_session) slice.session.emplace(*session).time = session->timetable.after(from);
    // A session that was run by hand may lie between two of the timetable's.
    if (by_session && from < session->time) slice.session->time = std::min(slice.session->time, session->time);
    slice.span = {from, std::min(by_session ? slice.session->time : end_of_slice(endpoint, from), span.to)};
  }
  return slices;
}

}  // namespace tidegate
