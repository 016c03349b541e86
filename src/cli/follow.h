#pragma once

#include <vector>

#include "cli/console.h"
#include "sync/run_pipeline.h"

namespace tidegate::cli {

// `run --follow`: runs the pipelines at the options' interval until a signal comes, and prints each run that changed a
// table. It ends early, with the runs that show why, if a pipeline fails at once or only a person can mend every table.
Result<std::vector<RunRecord>> follow(const std::vector<Pipeline>& pipelines, const RunOptions& options, Format format,
                                      const std::string& timezone);

}  // namespace tidegate::cli
