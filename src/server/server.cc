#include "server/server.h"

#include "sql/loopback_server.h"

namespace tidegate {

Result<Server> Server::start(int port) {
  const auto listener = std::make_shared<LoopbackServer>();
  listener->routes().set_payload_max_length(size_t{1} << 20);
  listener->routes().Get("/healthz", [](const httplib::Request&, httplib::Response& response) {
    response.set_content("ok\n", "text/plain");
  });
  return Server{TG_TRY(listener->listen(port)), listener};
}

}  // namespace tidegate
