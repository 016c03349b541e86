#pragma once

#include <optional>
#include <string>

#include "lake/table.h"
#include "project/pipeline.h"
#include "run/record.h"
#include "sources/cursor_position.h"

namespace tidegate {

// Where a pipeline's table stands in its source, and what that is a position in. It is committed with the rows.
struct Bookmark {
  Reader reader = Reader::database;
  std::string source_table;
  Method method = Method::full;
  std::string cursor;
  std::string filter;  // A digest of `where`, which may hold what a variable put there.
  Shape shape;
  Names dropped;  // Columns that the lake keeps, though the source no longer gives them.
  Json position;
  bool reset = false;      // The next run loads the table afresh.
  std::string copy_cause;  // Unless empty, why it must be copied before it follows its log any further.
  std::optional<FullLoad> full_load;

  static Bookmark of(const TableSpec& spec, const Plan& plan);

  // Nothing if the table has no state.
  static Result<std::optional<Bookmark>> of(const Table& table);

  Json to_json() const;

  // Whether its position has "shown" for `describe`, and "entry" for state.json.
  bool shows_itself() const { return reader != Reader::database || method == Method::window; }

  // Nothing for a method without one, and after a reset.
  Result<std::optional<CursorPosition>> cursor_position() const;

  std::optional<std::string> log_position() const;  // Likewise.

  // "updated_at=2026-04-27T05:59:48Z", "id=2,456,789" or "0/1A3B4C0". Empty if there is no value.
  Result<std::string> describe() const;

  // For people: a transaction that holds its floor, or a gap between its windows.
  Result<Names> notes() const;

  // Fails, and points to --full, unless a run with these settings can go on from here.
  Result<void> check_settings(const Pipeline& pipeline, const PipelineTable& table, const Layout& stored) const;

  // Fails with ErrorKind::changed unless `plan` is of the same table, with the same key.
  Result<void> check_source(const PipelineTable& table, const Layout& stored, const Plan& plan) const;
};

// In quotes, if a shell would need them.
std::string shell_word(const std::string& text);

// "load it again with `tidegate run shop --full --table orders`"
std::string reload_hint(const Pipeline& pipeline, const PipelineTable& table);

}  // namespace tidegate
