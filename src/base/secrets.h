#pragma once

#include "base/json.h"
#include "base/text.h"

namespace tidegate {

// Adds the values of a config that are under keys such as "password" or "api_key", and the passwords of its
// URLs, each also as a log may have escaped it.
void collect_secrets(const Json& config, Names& secrets);

std::string without_secrets(std::string text, const Names& secrets);

}  // namespace tidegate
