#pragma once

#include <memory>

#include "server/exchange.h"

namespace tidegate::web {

// Takes HTTP requests for as long as it lives, and refuses those that are too large or too slow.
class Listener {
 public:
  struct Handlers {
    std::function<std::optional<Reply>(const Request&)> refuse;  // Asked before the body is read.
    std::function<Reply(const Request&)> answer;
  };

  // 0 is any free port. The handlers are called from many threads.
  static Result<std::unique_ptr<Listener>> start(const std::string& host, int port, Handlers handlers);
  virtual ~Listener() = default;

  virtual int port() const = 0;
};

}  // namespace tidegate::web
