#pragma once

#include "server/exchange.h"

namespace tidegate::web {

// Whether a name or an address can only mean this machine.
bool is_loopback(const std::string& host);

// Why `request` may not be answered, if it may not. Without a `token` it must be addressed to loopback: any site can
// point a name of its own at this machine. With one, that is what counts, and a proxy may use any name.
std::optional<Reply> refusal_of(const Request& request, const std::string& token);

}  // namespace tidegate::web
