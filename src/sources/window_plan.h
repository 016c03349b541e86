#pragma once

#include <functional>
#include <string>

#include "sources/selection.h"
#include "sources/window.h"

// Asking a database for the rows of a window.
namespace tidegate {

// How a database compares a table's replication_key.
struct WindowKey {
  CursorKind kind;
  std::string sql;
  std::function<std::string(int64_t)> literal;
  std::string is_missing;                      // The condition for a row that has no value. Empty if there can be none.
  std::function<Result<Micros>(Micros)> wall;  // What the server's clocks show at an instant.
};

// Gives the condition for the rows of `request.window`, and tells `plan` of them. `has_rows` runs a query.
Result<std::string> plan_window(const PlanRequest& request, const Selection& selection, const WindowKey& key,
                                const std::function<Result<bool>(const std::string&)>& has_rows, Plan& plan);

}  // namespace tidegate
