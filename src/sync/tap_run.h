#pragma once

#include "sync/table_steps.h"

namespace tidegate {

// Runs the pipeline's tap once, and adds a report for each table. A failure is that of the tap, or of the whole run.
Result<void> load_tap(const RunContext& context, std::vector<TableReport>& reports);

}  // namespace tidegate
