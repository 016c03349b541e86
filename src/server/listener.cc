#include "server/listener.h"

#include <fmt/format.h>

#include <thread>

#include "base/http_server.h"

namespace tidegate::web {
namespace {

constexpr time_t seconds_to_send = 5;  // For all of a request.
constexpr size_t most_connections = 128;

// httplib's own timeout starts anew with each byte.
class ImpatientServer final : public httplib::Server {
  bool process_and_close_socket(socket_t socket) override {
    httplib::detail::SocketStream stream(socket, seconds_to_send, 0, seconds_to_send, 0, 1000 * seconds_to_send,
                                         std::chrono::steady_clock::now());
    bool is_closed = false;
    const auto whole = [](httplib::Request& request) { request.ranges.clear(); };
    const bool is_answered = process_request(stream, "", 0, "", 0, true, is_closed, whole);
    httplib::detail::shutdown_socket(socket);
    httplib::detail::close_socket(socket);
    return is_answered;
  }
};

Request request_of(const httplib::Request& given) {
  Request request{.method = given.method == "HEAD" ? "GET" : given.method,
                  .parameters = {given.params.begin(), given.params.end()},
                  .is_abandoned = given.is_connection_closed};
  // A name may hold a slash, so the parts are told apart before they are decoded.
  for (const std::string_view part : split(std::string_view(given.target).substr(0, given.target.find('?')), '/')) {
    if (!part.empty()) request.path.push_back(httplib::decode_path_component(std::string(part)));
  }
  for (const auto& [name, value] : given.headers) {
    if (const auto [entry, is_new] = request.headers.emplace(lower(name), value); !is_new)
      entry->second += ", " + value;
  }
  return request;
}

void send(Reply reply, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  response.set_content(std::move(reply.body), reply.type);
}

Reply too_large() { return Reply::refusal(413, "the request is larger than 64 KiB", "send less"); }

class HttpListener final : public Listener {
 public:
  explicit HttpListener(Handlers handlers) : handlers_(std::move(handlers)) {
    using Outcome = httplib::Server::HandlerResponse;
    // A pool that grows adds no thread for a burst, which would then wait behind a long query.
    server_->new_task_queue = [] {
      return new httplib::ThreadPool(most_connections, most_connections, most_connections);
    };
    server_->set_payload_max_length(most_body_bytes);
    server_->set_default_headers(
        {{"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
         {"Cross-Origin-Resource-Policy", "same-origin"},
         {"X-Content-Type-Options", "nosniff"},
         {"Referrer-Policy", "same-origin"},
         {"Cache-Control", "no-store"}});
    server_->set_pre_routing_handler([this](const httplib::Request& given, httplib::Response& response) {
      const Request request = request_of(given);
      std::optional<Reply> reply = handlers_.refuse(request);
      if (!reply && given.get_header_value_u64("Content-Length") > most_body_bytes) reply = too_large();
      if (!reply && request.method == "POST") return Outcome::Unhandled;
      send(reply ? *std::move(reply) : handlers_.answer(request), response);
      return Outcome::Handled;
    });
    server_->Post(R"([\s\S]*)", [this](const httplib::Request& given, httplib::Response& response) {
      Request request = request_of(given);
      request.body = given.body;
      send(handlers_.answer(request), response);
    });
    server_->set_error_handler([](const httplib::Request&, httplib::Response& response) {
      if (!response.body.empty()) return Outcome::Unhandled;
      send(response.status == 413 ? too_large()
                                  : Reply::refusal(response.status, "the request is malformed, too long or too slow",
                                                   "send all of it within 5 seconds, with lines of at most 8 KiB"),
           response);
      return Outcome::Handled;
    });
  }

  HttpListener(const HttpListener&) = delete;
  HttpListener& operator=(const HttpListener&) = delete;
  ~HttpListener() override { server_->stop(); }

  Result<void> listen(const std::string& host, int port) {
    port_ = port == 0 ? server_->bind_to_any_port(host) : server_->bind_to_port(host, port) ? port : -1;
    if (port_ < 0)
      return fail(fmt::format("cannot listen on {}:{}", printable(host), port),
                  "choose a port that is free, and an address of this machine");
    thread_ = std::jthread([this] { server_->listen_after_bind(); });
    server_->wait_until_ready();
    return {};
  }

  int port() const override { return port_; }

 private:
  Handlers handlers_;
  int port_ = 0;
  std::unique_ptr<ImpatientServer> server_ = make_http_server<ImpatientServer>();
  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<Listener>> Listener::start(const std::string& host, int port, Handlers handlers) {
  auto listener = std::make_unique<HttpListener>(std::move(handlers));
  TG_TRY(listener->listen(host, port));
  return listener;
}

}  // namespace tidegate::web
