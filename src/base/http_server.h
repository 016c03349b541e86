#pragma once

// httplib, the same wherever it is included.
#define CPPHTTPLIB_SEND_FLAGS MSG_NOSIGNAL
#define CPPHTTPLIB_LISTEN_BACKLOG 256

#include <httplib.h>

#include <csignal>
#include <memory>

namespace tidegate {

template <typename Server>
std::unique_ptr<Server> make_http_server() {
  // httplib would have the whole process ignore SIGPIPE, and `query | head` would then end in an error.
  const auto on_broken_pipe = std::signal(SIGPIPE, SIG_IGN);
  auto server = std::make_unique<Server>();
  std::signal(SIGPIPE, on_broken_pipe);
  server->set_tcp_nodelay(true);
  server->set_keep_alive_max_count(1);  // An idle connection would tie up a thread.
  // httplib would share a port that is taken.
  server->set_socket_options([](int socket) {
    const int yes = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  return server;
}

}  // namespace tidegate
