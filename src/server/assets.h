#pragma once

#include "server/exchange.h"

namespace tidegate::web {

// A file that ui/ is built into, which is part of the program. Any other name gives the page, which has its own routes.
Reply asset(std::string_view name);

}  // namespace tidegate::web
