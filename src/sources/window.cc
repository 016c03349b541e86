#include "sources/window.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/zone.h"

namespace tidegate {

void Coverage::add(Span span) {
  if (span.to <= span.from) return;
  std::erase_if(spans, [&](const Span& other) {
    if (other.to < span.from || other.from > span.to) return false;
    span = {std::min(span.from, other.from), std::max(span.to, other.to)};
    return true;
  });
  spans.insert(std::ranges::upper_bound(spans, span.from, {}, &Span::from), span);
}

std::vector<Span> Coverage::gaps() const {
  std::vector<Span> between;
  for (size_t i = 1; i < spans.size(); ++i) between.push_back({spans[i - 1].to, spans[i].from});
  return between;
}

Json Coverage::to_json(const std::string& key, const std::string& zone) const {
  Json covered = Json::array();
  for (const Span& span : spans) covered.push_back(Json::array({format_instant(span.from), format_instant(span.to)}));
  const std::string end = spans.empty() ? "" : format_zoned(spans.back().to, zone);
  return {
      {"shown", end.empty() ? "" : key + "<" + end},
      {"entry",
       {{"replication_key", key}, {"replication_key_value", end.empty() ? Json() : Json(end)}, {"covered", covered}}}};
}

Result<Coverage> Coverage::from_json(const Json& position) {
  return catching([&]() -> Result<Coverage> {
    Coverage coverage;
    for (const Json& span : position.at("entry").at("covered")) {
      coverage.add({TG_TRY(parse_cursor(CursorKind::timestamptz, span.at(0).get<std::string>())),
                    TG_TRY(parse_cursor(CursorKind::timestamptz, span.at(1).get<std::string>()))});
    }
    return coverage;
  });
}

Result<Window> Window::choose(const WindowSettings& settings, const Coverage& covered, bool reloads,
                              bool has_no_start) {
  const Session& session = settings.session;
  // A window may have been complete and yet have left no table, or the very first may have failed.
  std::optional<Micros> done;
  if (covered.spans.empty() && session.completed_until) done = TG_TRY(session.completed_until());
  for (const Span& span : covered.spans) {
    if (span.from < session.time) done = span.to;
  }
  const Micros from = std::min(session.last(), done.value_or(latest_time));
  // Whole days are those of the calendar, so that a window starts at midnight across a change of the clocks too.
  const Micros back = settings.lookback % one_day == 0 && settings.lookback > 0
                          ? instant_of(session.zone(), wall_clock(session.zone(), from) - settings.lookback)
                          : from - settings.lookback;
  Span span{back, session.time};
  if (reloads && !covered.spans.empty())
    span = {std::min(span.from, covered.spans[0].from), std::max(span.to, covered.spans.back().to)};
  // What was once read from its beginning cannot be asked for session by session.
  if (span.from == earliest_time && !has_no_start) {
    if (!settings.start)
      return fail(ErrorKind::config, "it was loaded from its beginning, so it needs a `start` now",
                  "add the date of its first row");
    span.from = back;
  }
  if (settings.start && (reloads || covered.spans.empty())) {
    span.from = std::min(span.from, *settings.start);
  } else if (reloads && has_no_start) {
    span.from = earliest_time;
  }
  return Window{span, session.zone()};
}

Span Window::whole_days() const {
  const Span days = values(CursorKind::date);
  return {span.from == earliest_time ? span.from : instant_of(zone, days.from * one_day),
          instant_of(zone, days.to * one_day)};
}

Span Window::values(CursorKind kind) const {
  Span range = kind == CursorKind::timestamptz ? span : Span{wall_clock(zone, span.from), wall_clock(zone, span.to)};
  if (kind == CursorKind::date) range = {day_of(range.from), day_of(range.to - 1) + 1};
  if (span.from == earliest_time) range.from = INT64_MIN;
  return range;
}

std::string Window::describe(const std::string& key) const {
  const std::string from = span.from == earliest_time ? "" : " from " + format_zoned(span.from, zone);
  return fmt::format("{}{} until {}", printable(key), from, format_zoned(span.to, zone));
}

Result<CursorKind> window_kind(const TableSpec& spec, const arrow::DataType& type) {
  if (type.id() == arrow::Type::DATE32) return CursorKind::date;
  if (type.id() == arrow::Type::TIMESTAMP)
    return type.Equals(timestamptz_type()) ? CursorKind::timestamptz : CursorKind::timestamp;
  const char* other = spec.endpoint                      ? "; if it counts seconds, name it in `unix_times`"
                      : type.id() == arrow::Type::STRING ? "; if it holds times, give it a `type` under `columns`"
                                                         : "";
  return spec.wrong("replication_key",
                    fmt::format("cannot be loaded by window: its key {} is a {}, and not a date or a timestamp",
                                quote(spec.cursor), type_name(type)),
                    fmt::format("use `replication_method: incremental`{}", other));
}

}  // namespace tidegate
