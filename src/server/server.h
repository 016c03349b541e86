#pragma once

#include <memory>
#include <string>

#include "base/error.h"

namespace tidegate {

// Answers /healthz on loopback for as long as it lives.
struct Server {
  std::string address;
  std::shared_ptr<void> listener;

  // 0 is any free port.
  static Result<Server> start(int port);
};

}  // namespace tidegate
