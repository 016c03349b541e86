#pragma once

#include "sources/inspector.h"

namespace tidegate {

// Reads Postgres by binary COPY, large tables in parallel ranges of one snapshot. But for `log_based`, it needs
// only SELECT.
Result<std::unique_ptr<Source>> open_postgres(const SourceSpec& spec);
Result<std::unique_ptr<Inspector>> inspect_postgres(const SourceSpec& spec);

}  // namespace tidegate
