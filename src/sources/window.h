#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/session.h"
#include "sources/cursor.h"

// `replication_method: window`: which stretch of time a session reads, and which ones a table has.
namespace tidegate {

struct WindowSettings {
  Session session;
  Micros lookback = 0;
  std::optional<Micros> start;  // Of a first load or a reload.
  bool allows_empty = false;

  // Null unless the table is of files whose path depends on the session.
  std::function<Result<std::string>(const Session&)> path_in;
};

// The stretches of time that a table holds: in order, and with a gap between any two. This is stored.
struct Coverage {
  std::vector<Span> spans;

  void add(Span span);
  std::vector<Span> gaps() const;

  // A bookmark's position, for a table whose replication_key is `key`.
  Json to_json(const std::string& key, const std::string& zone) const;
  static Result<Coverage> from_json(const Json& position);
};

struct Window {
  Span span;  // It starts at earliest_time if it has no start.
  std::string zone;

  // What the session reads for a table that has `covered`. With `reloads` that is all of it again, and with
  // `has_no_start` as well all that came before.
  static Result<Window> choose(const WindowSettings& settings, const Coverage& covered, bool reloads,
                               bool has_no_start);

  // The values of a key that lie within it, and all dates that it touches.
  Span values(CursorKind kind) const;
  Span whole_days() const;

  // "created_at from 2026-04-26T00:00:00+02:00 until 2026-04-27T00:00:00+02:00"
  std::string describe(const std::string& key) const;
};

// Fails, and points to `incremental`, unless a key of that type has dates or times.
Result<CursorKind> window_kind(const TableSpec& spec, const arrow::DataType& type);

}  // namespace tidegate
