#pragma once

#include <string>

#include "base/json.h"

// Messages between a driver and its tasks, as lines of text that only the holders of a key can read or make.
namespace tidegate {

std::string new_key();  // Text, too.

Result<std::string> seal(const std::string& key, const Json& message);
Result<Json> unseal(const std::string& key, std::string_view line);

}  // namespace tidegate
