#pragma once

#include "sources/mysql/catalog.h"

namespace tidegate::mysql {

// Conditions on the first column of the primary key that every row meets exactly one of, whatever rows come and go.
// One empty condition for a table that is small, or that cannot be divided.
Result<Names> key_ranges(Connection& connection, const MysqlTable& table, int threads);

}  // namespace tidegate::mysql
