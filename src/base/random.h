#pragma once

#include <cstdint>
#include <string>

namespace tidegate {

int64_t random_id();  // Positive.
std::string random_uuid();
std::string random_bytes(size_t count);

}  // namespace tidegate
