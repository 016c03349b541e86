#pragma once

#include "sync/target.h"

namespace tidegate {

// Makes the next run go on from a Singer state that another tool has saved. Returns what the user must be told.
Result<Names> import_state(const Target& target, const std::string& state);

}  // namespace tidegate
