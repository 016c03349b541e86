#pragma once

#include "sources/mysql/server_log.h"

namespace tidegate::mysql {

// Sessions whose transactions all see a table alike, and keep it from being altered.
struct Snapshot {
  std::vector<Session> sessions;
  std::optional<LogEnd> at;  // The log has exactly the changes to the table that they see, up to here.
  Names warnings;
};

// Opens up to `wanted` sessions. MySQL cannot hand a snapshot on, so it must be shown that nothing was committed
// to the table while they were opened. Failing that there is one session and a warning, or an error if `at` is needed.
// `control` is outside any transaction, and is left so unless this fails.
Result<Snapshot> take_snapshot(Pool& pool, Connection& control, const MysqlTable& table, size_t wanted,
                               bool needs_point);

}  // namespace tidegate::mysql
