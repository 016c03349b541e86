#pragma once

#include <thread>

#include "base/error.h"
#include "base/http_server.h"
#include "base/parallel.h"

namespace tidegate {

// An HTTP server for this machine alone. Declare it last in a class, so that its handlers end before what they use.
class LoopbackServer {
 public:
  LoopbackServer() = default;
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() { server_->stop(); }

  httplib::Server& routes() { return *server_; }

  // Gives "127.0.0.1:<port>".
  Result<std::string> listen() {
    server_->new_task_queue = [] { return new httplib::ThreadPool(4 * usable_cores() + 8); };
    const int port = server_->bind_to_any_port("127.0.0.1");
    if (port < 0)
      return fail("cannot listen on 127.0.0.1 to pass the bucket's files to DuckDB", "check that loopback is up");
    thread_ = std::jthread([this] { server_->listen_after_bind(); });
    server_->wait_until_ready();
    return "127.0.0.1:" + std::to_string(port);
  }

 private:
  std::unique_ptr<httplib::Server> server_ = make_http_server<httplib::Server>();
  std::jthread thread_;
};

inline constexpr size_t most_bytes_at_once = size_t{32} << 20;

}  // namespace tidegate
