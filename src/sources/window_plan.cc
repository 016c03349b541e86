#include "sources/window_plan.h"

#include <fmt/format.h>

namespace tidegate {

Result<std::string> plan_window(const PlanRequest& request, const Selection& selection, const WindowKey& key,
                                const std::function<Result<bool>(const std::string&)>& has_rows, Plan& plan) {
  const TableSpec& spec = request.table;
  Result<CursorKind> kind = window_kind(spec, *selection.cursor().output.type);
  if (key.kind == CursorKind::id && !kind) kind.error().hint = "use `replication_method: incremental`";
  if (TG_TRY(kind) != key.kind) {
    return spec.wrong("columns." + spec.cursor, "cannot be loaded by window with its key in another type",
                      "remove that `type`, or use `replication_method: incremental`");
  }
  Span& range = plan.range.emplace(request.window->values(key.kind));
  if (key.kind == CursorKind::timestamp && spec.timezone.empty()) {
    if (range.from != INT64_MIN) range.from = TG_TRY(key.wall(request.window->span.from));
    range.to = TG_TRY(key.wall(request.window->span.to));
  }
  plan.summary = request.window->describe(spec.cursor);
  if (!key.is_missing.empty() && TG_TRY(has_rows("SELECT 1" + selection.from_where(key.is_missing) + " LIMIT 1"))) {
    plan.warnings.push_back(fmt::format(
        "some rows have no time in {}, so they are in no window and are not loaded; `where` leaves them out quietly",
        quote(spec.cursor)));
  }
  return all_of({range.from == INT64_MIN ? "" : fmt::format("{} >= {}", key.sql, key.literal(range.from)),
                 fmt::format("{} < {}", key.sql, key.literal(range.to)),
                 key.is_missing.empty() ? "" : fmt::format("NOT ({})", key.is_missing)});
}

}  // namespace tidegate
