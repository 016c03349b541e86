#pragma once

#include "sources/inspector.h"

namespace tidegate {

// MySQL or MariaDB.
Result<std::unique_ptr<Source>> open_mysql(const SourceSpec& spec);
Result<std::unique_ptr<Inspector>> inspect_mysql(const SourceSpec& spec);

}  // namespace tidegate
