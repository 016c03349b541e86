#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/time.h"

namespace tidegate::web {

struct ServerOptions {
  std::string project;
  std::string host;
  std::optional<int> port;  // 0 is any that is free. With none it is the usual one, or if that is taken any other.
  Micros max_age = 0;       // See health_of.
  size_t jobs = 1;          // At once.
  int threads = 1;          // Of each.
  std::function<void(const std::string&)> on_line;  // From any thread.
};

// Serves the page, the API, /metrics and /healthz for as long as it lives.
struct Server {
  std::string address;
  std::shared_ptr<void> listener;

  // Takes TIDEGATE_TOKEN out of the environment, so that no tap or command inherits it. No other thread may be running.
  static Result<Server> start(const ServerOptions& options);
};

}  // namespace tidegate::web
