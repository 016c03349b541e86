#pragma once

#include "sources/files/folder.h"
#include "sync/table_steps.h"

namespace tidegate {

// One table's part of a run, if its rows come from files. A failure is in the record, and so is a bad file, which
// does not keep the others from being committed.
TableReport load_files(const RunContext& context, const Folder& folder, const PipelineTable& spec);

// Its part for a `window` table.
Result<void> load_file_window(const RunContext& context, const Folder& folder, const PipelineTable& spec, Table& table,
                              bool reloads, TableReport& report);

}  // namespace tidegate
