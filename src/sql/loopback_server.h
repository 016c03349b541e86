#pragma once

#define CPPHTTPLIB_SEND_FLAGS MSG_NOSIGNAL

#include <httplib.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/parallel.h"

namespace tidegate {

// An HTTP server for this machine alone. Declare it last in a class, so that its handlers end before what they use.
class LoopbackServer {
 public:
  LoopbackServer() {
    // httplib would have the whole process ignore SIGPIPE, and `query | head` would then end in an error.
    const auto on_broken_pipe = std::signal(SIGPIPE, SIG_IGN);
    server_ = std::make_unique<httplib::Server>();
    std::signal(SIGPIPE, on_broken_pipe);
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() { server_->stop(); }

  httplib::Server& routes() { return *server_; }

  // Gives "127.0.0.1:<port>". 0 is any free port.
  Result<std::string> listen(int port = 0) {
    server_->new_task_queue = [] { return new httplib::ThreadPool(4 * usable_cores() + 8); };
    server_->set_tcp_nodelay(true);
    server_->set_keep_alive_max_count(1);  // An idle connection would tie up a thread.
    // httplib would share a port that is taken.
    server_->set_socket_options([](int socket) {
      const int yes = 1;
      ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    if (port != 0 && !server_->bind_to_port("127.0.0.1", port))
      return fail("cannot listen on 127.0.0.1:" + std::to_string(port), "choose a port that is free");
    if (port == 0) port = server_->bind_to_any_port("127.0.0.1");
    if (port < 0)
      return fail("cannot listen on 127.0.0.1 to pass the bucket's files to DuckDB", "check that loopback is up");
    thread_ = std::jthread([this] { server_->listen_after_bind(); });
    server_->wait_until_ready();
    return "127.0.0.1:" + std::to_string(port);
  }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

inline constexpr size_t most_bytes_at_once = size_t{32} << 20;

}  // namespace tidegate
