#pragma once

#include <functional>

#include "sources/values/json_tape.h"

namespace tidegate {

// Hears of a record, and of its size as text.
using OnRecord = std::function<Result<void>(const JsonValue&, const JsonTape&, size_t)>;

// The records in the files that a BATCH message names, in order. `folder` is where a relative path starts.
Result<void> read_batch(const JsonValue& message, const std::string& folder, const OnRecord& take);

}  // namespace tidegate
