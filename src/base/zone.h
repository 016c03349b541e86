#pragma once

#include <optional>
#include <string_view>

#include "base/time.h"

namespace tidegate {

// Zones are IANA names such as "Europe/Berlin".
bool is_time_zone(std::string_view zone);

// What clocks in `zone` show at `instant`. An unknown zone throws: check it with is_time_zone.
Micros wall_clock(std::string_view zone, Micros instant);

// The first instant at which clocks in `zone` show `wall` or later.
Micros instant_of(std::string_view zone, Micros wall);

// The first instant after this one at which the zone's rules change, unless they never do.
std::optional<Micros> next_clock_change(std::string_view zone, Micros instant);

// The earliest time that clocks in `zone` were put back to between two instants, if they went back at all.
std::optional<Micros> clocks_went_back_to(std::string_view zone, Micros from, Micros to);

}  // namespace tidegate
