#pragma once

#include "server/catalogue.h"
#include "server/exchange.h"

namespace tidegate::web {

// A command line that a button stands for.
struct Order {
  std::string name;     // Of its asset.
  std::string command;  // "run", "verify" or "backfill".
  Names flags;          // Each with its value after "=", so that no value can pass for a flag.

  bool operator==(const Order&) const = default;
};

// ErrorKind::not_found if an asset of that kind has no such command.
Result<Order> order_for(const Asset& asset, const std::string& command, const Request& request);

}  // namespace tidegate::web
