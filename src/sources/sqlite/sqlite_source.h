#pragma once

#include "sources/inspector.h"

namespace tidegate {

// Reads a SQLite file, which it never changes. Each table is one task, in one transaction.
Result<std::unique_ptr<Source>> open_sqlite(const SourceSpec& spec);
Result<std::unique_ptr<Inspector>> inspect_sqlite(const SourceSpec& spec);
std::string sqlite_path(const SourceSpec& spec);

}  // namespace tidegate
