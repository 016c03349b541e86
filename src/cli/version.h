#pragma once

#include <string>

namespace tidegate::cli {

// "tidegate 0.1.0 (commit 0123456789ab)".
std::string version();

}  // namespace tidegate::cli
