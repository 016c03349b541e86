#pragma once

#include <map>
#include <string>

#include "sync/bookmark.h"
#include "sync/target.h"

// Bookmarks as people see and change them.
namespace tidegate {

// A table's entry in state.json, in Singer's words.
Result<Json> state_entry(const Bookmark& bookmark);

// What state.json holds, but read from the tables themselves. `known` has entries that need not be read again.
// A table that cannot be opened has an "error" instead.
Result<Json> read_state(const Target& target, const std::map<std::string, Json>& known = {});

// .tidegate/state/<pipeline>/state.json is only a copy: no bookmark is taken from it. `stored` is its last text.
Result<std::optional<std::string>> read_state_file(const Target& target);
Result<void> write_state_file(const Target& target, const std::map<std::string, Json>& known = {},
                              const std::string& stored = "");

// Makes the next run read an incremental table from `value`, less its lookback. A table that has not been loaded
// is created empty, for which the source is asked its columns.
Result<void> set_state(const Target& target, const std::string& table, const std::string& value);
Result<void> set_cursor(const Target& target, const PipelineTable& spec, const std::string& value);

// Commits `table` with the source's columns and no rows. `position` gets the bookmark that all rows would have had.
Result<void> create_empty(const Target& target, Source& source, const PipelineTable& spec, Table& table,
                          const std::function<Result<Json>(const Bookmark&)>& position);

// Makes the next run load these tables afresh, or all if none is named. Returns those that had a bookmark.
Result<Names> reset_state(const Target& target, const Names& tables);

// Removes what the source keeps for the pipeline's change log, and names it.
Result<Names> drop_log(const Target& target);

}  // namespace tidegate
