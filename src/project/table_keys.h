#pragma once

#include "project/pipeline.h"

// An item of a pipeline's `tables`.
namespace tidegate {

Result<Method> parse_method(const Setting& setting);

Result<PipelineTable> parse_table(const Pipeline& pipeline, const Setting& item);

// Whether it makes sense for files alone.
bool is_of_files(const Setting& item);

}  // namespace tidegate
