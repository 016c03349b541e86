#pragma once

#include "project/pipeline.h"

namespace tidegate {

// Fills in `pipeline` from a file of DataSpoc Pipe 0.2, which has `destination` where ours have `target`.
Result<void> parse_pipe_file(const Setting& file, const std::string& folder, Pipeline& pipeline);

}  // namespace tidegate
