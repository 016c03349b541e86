#pragma once

#include <optional>
#include <string_view>

#include "base/time.h"

namespace tidegate {

// A length of time in a project's file: as for parse_duration, or ISO 8601's PT1H30M, but not in months or years.
std::optional<Micros> length_of(std::string_view text);

}  // namespace tidegate
