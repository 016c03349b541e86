#pragma once

#include "sources/cursor.h"
#include "sources/postgres/catalog.h"

namespace tidegate::postgres {

std::string cursor_literal(CursorKind kind, int64_t value);
Result<SourceClock> read_clock(Connection& connection);

// Applies the cursor rule to `selection`'s table. `connection` must be READ COMMITTED.
Result<CursorStep> step_postgres_cursor(Connection& connection, const PlanRequest& request, const PostgresTable& table,
                                        const Selection& selection);

// The SQL condition for the rows that `step` must read in `snapshot`. Where it safely can, it leaves out the rows
// that the last committed run read and that nobody has written since, and notes in `step` how the next run can too.
std::string changed_rows(CursorStep& step, const PostgresTable& table, const Selection& selection,
                         const ExportedSnapshot& snapshot);

// As plan_window.
Result<std::string> window_rows(Connection& connection, const PlanRequest& request, const PostgresTable& table,
                                const Selection& selection, Plan& plan);

}  // namespace tidegate::postgres
