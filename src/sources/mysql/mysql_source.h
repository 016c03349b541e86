#pragma once

#include "sources/source.h"

namespace tidegate {

// MySQL or MariaDB.
Result<std::unique_ptr<Source>> open_mysql(const SourceSpec& spec);

}  // namespace tidegate
