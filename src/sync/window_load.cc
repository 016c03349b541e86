#include "sync/window_load.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>

#include "lake/batches.h"

namespace tidegate {

Result<WindowLoad> WindowLoad::begin(const RunContext& context, const PipelineTable& spec, const Table& table,
                                     bool goes_on, bool can_read_all) {
  WindowLoad load;
  const std::optional<Bookmark> stored = TG_TRY(Bookmark::of(table));
  if (stored && stored->method == Method::window) load.covered = TG_TRY(Coverage::from_json(stored->position));
  if (goes_on && table.state_is_presumed()) {
    return fail(ErrorKind::changed, "another engine has rewritten it, and a window cannot tell what that has changed");
  }
  const bool reloads = !goes_on && (table.exists() || context.options.full);
  load.window = TG_TRY(Window::choose(*spec.source.window, load.covered, reloads, can_read_all));
  if (!spec.source.timezone.empty()) load.window.zone = spec.source.timezone;
  if (!goes_on) load.covered = {};
  return load;
}

Json WindowLoad::position_with(const PipelineTable& spec, Span span) const {
  Coverage next = covered;
  next.add({span.from, std::min(span.to, started_at / one_second * one_second)});
  return next.to_json(spec.source.cursor, spec.source.window->session.zone());
}

void replace_range(const PipelineTable& spec, Span range, Load::Options& options) {
  options.scope = Scope::changes;
  options.window = {.column = spec.source.cursor, .below = range.to, .from = range.from};
  options.allows_empty = spec.source.window->allows_empty;
}

Result<Batch> WindowSieve::sift(const Batch& rows, Span range) {
  const std::shared_ptr<arrow::Array> values = rows->GetColumnByName(key_);
  std::vector<uint32_t> chosen;
  int64_t timeless = 0;
  for (uint32_t row = 0; row < rows->num_rows(); ++row) {
    const std::optional<int64_t> value = values ? integer_at(*values->data(), row) : std::nullopt;
    if (!value) ++timeless;
    if (value && *value >= range.from && *value < range.to) chosen.push_back(row);
  }
  timeless_ += timeless;
  outside_ += rows->num_rows() - timeless - std::ssize(chosen);
  return take_rows(rows, chosen);
}

}  // namespace tidegate
