#pragma once

#include "sources/change_log.h"
#include "sources/mysql/catalog.h"

namespace tidegate::mysql {

// Both must outlive it.
std::unique_ptr<ChangeLog> open_binlog(Pool& pool, Charsets& charsets);

}  // namespace tidegate::mysql
