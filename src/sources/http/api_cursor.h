#pragma once

#include "sources/cursor_position.h"
#include "sources/http/api_settings.h"
#include "sources/source.h"

namespace tidegate {

// The greatest replication_key that an API has given, and that was not in the future. It is stored as its text.
struct ApiCursor {
  CursorKind kind = CursorKind::id;
  int64_t value = 0;

  // A whole number, a date or a time. ErrorKind::config for anything else.
  static Result<ApiCursor> parse(std::string_view text);
  std::string text() const { return format_cursor(kind, value); }

  // Where the next run starts to read.
  Result<ApiCursor> less_lookback(const TableSpec& spec) const;

  // Nothing for an id.
  std::optional<Micros> instant(const std::string& zone) const;

  // The same kind of cursor at another instant.
  ApiCursor at(Micros instant, const std::string& zone) const;

  // Moves `greatest` here, unless it is as far already.
  void raise(std::optional<ApiCursor>& greatest, const std::string& zone) const;

  // Raises `greatest` to the keys of `rows`. A time after `present` counts as `present`: rows that were written while
  // the pages were read may have been missed.
  static Result<void> raise(std::optional<ApiCursor>& greatest, const TableSpec& spec, const Batch& rows,
                            Micros present);
};

// One request for each slice of `span`, in order, and just one if the request does not depend on that. A request that
// depends on the session has the periods of `session`'s timetable for slices, unless that is null.
Result<std::vector<Endpoint::Asking>> slices_of(const Endpoint& endpoint, Span span, const Session* session);

}  // namespace tidegate
