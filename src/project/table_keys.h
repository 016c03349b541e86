#pragma once

#include "project/pipeline.h"

// An item of a pipeline's `tables`.
namespace tidegate {

Result<Method> parse_method(const Setting& setting);

Result<PipelineTable> parse_table(const Pipeline& pipeline, const Setting& item);

// What reads a source whose url is not known, by the keys that it and its tables have.
Reader likely_reader(const Section& source, const std::vector<Setting>& tables);

}  // namespace tidegate
