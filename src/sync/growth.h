#pragma once

#include "lake/load.h"
#include "project/pipeline.h"
#include "sources/values/evidence.h"

// How a table follows columns that are found by reading values, as those of files and taps are. Such a source cannot
// be asked for its old rows again, so a wider type is given to the stored rows instead.
namespace tidegate {

// Whether `table` is a history that a load of every row adds to, and whose columns it therefore keeps.
bool outlasts_reload(const Table& table, const Pipeline& pipeline, const PipelineTable& spec);

// Whether `grow` would have to write every row again. `before` is what was known of the stored rows.
bool needs_rewrite(const Table& table, const Evidence& before, const arrow::Schema& columns);

// Makes `options`, which are for rows of its layout, go on from the rows of `table`. It may commit those with other
// types first. ErrorKind::changed if they do not fit these.
Result<void> grow(Table& table, const PipelineTable& spec, const Evidence& before, const Names& dropped_before,
                  Load::Options& options, Names& notes);

}  // namespace tidegate
