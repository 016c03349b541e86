#pragma once

#include "sources/values/evidence.h"
#include "sources/values/json_tape.h"

namespace tidegate {

// What a stream's JSON Schema says of its columns.
Result<Evidence> declared_columns(const JsonValue& schema);

}  // namespace tidegate
