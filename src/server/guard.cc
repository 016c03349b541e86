#include "server/guard.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

namespace tidegate::web {
namespace {

// "[::1]:80" gives "::1".
std::string without_port(const std::string& host) {
  const size_t colon = host.rfind(':');
  const std::string name =
      colon != std::string::npos && parse_integer(host.substr(colon + 1)) ? host.substr(0, colon) : host;
  return name.starts_with('[') && name.ends_with(']') ? name.substr(1, name.size() - 2) : name;
}

bool bears(const Request& request, const std::string& token) {
  const std::string given = request.header("authorization");
  constexpr std::string_view scheme = "bearer ";
  return given.size() == scheme.size() + token.size() && lower(given).starts_with(scheme) &&
         CRYPTO_memcmp(given.data() + scheme.size(), token.data(), token.size()) == 0;
}

bool is_from_elsewhere(const Request& request) {
  const std::string origin = lower(request.header("origin"));
  const std::string host = lower(request.header("host"));
  const std::string site = request.header("sec-fetch-site");
  return (request.headers.contains("origin") && origin != "http://" + host && origin != "https://" + host) ||
         (!site.empty() && site != "same-origin" && site != "none");
}

}  // namespace

bool is_loopback(const std::string& host) {
  in_addr address{};
  if (::inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET;
  return lower(host) == "localhost" || host == "::1";
}

std::optional<Reply> refusal_of(const Request& request, const std::string& token) {
  if (request.path == Names{"healthz"}) return std::nullopt;
  if (token.empty() && !is_loopback(without_port(request.header("host"))))
    return Reply::refusal(403, "the request is addressed to " + quote(request.header("host")) + ", not to loopback",
                          "use localhost, or set TIDEGATE_TOKEN to be reached under other names");
  // The page itself holds no data, and links from other sites may lead to it.
  if (request.method == "GET" && (request.path.empty() || (request.path[0] != "api" && request.path[0] != "metrics")))
    return std::nullopt;
  if (is_from_elsewhere(request))
    return Reply::refusal(403, "the request comes from another site",
                          "open the page itself; a proxy must pass the Host header on as it is");
  if (!token.empty() && !bears(request, token)) {
    Reply reply = Reply::refusal(401, "the token is missing or wrong", "send `Authorization: Bearer $TIDEGATE_TOKEN`");
    reply.headers["WWW-Authenticate"] = "Bearer";
    return reply;
  }
  // No form can send this type, nor can a script of another site without asking first.
  const std::string type = lower(request.header("content-type"));
  if (request.method == "POST" && !type.empty() && trim(split(type, ';')[0]) != "application/json")
    return Reply::refusal(415, "the body is not declared to be JSON", "send `Content-Type: application/json`");
  return std::nullopt;
}

}  // namespace tidegate::web
