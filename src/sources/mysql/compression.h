#pragma once

#include <functional>
#include <string>

#include "base/error.h"

namespace tidegate::mysql {

// Sets `plain` to what MariaDB has compressed in an event or a column. False if `bytes` are damaged.
bool inflate_mariadb(std::string_view bytes, std::string& plain);

// Calls `take` with each event of a transaction that MySQL has compressed, holding only one at a time.
Result<void> unpack_transaction(std::string_view body, const std::function<Result<void>(std::string_view)>& take);

}  // namespace tidegate::mysql
