#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace tidegate {

// What AWS's Signature Version 4 needs.
struct AwsSigning {
  std::string key_id, secret, session_token, region, service;
};

struct HttpResponse;

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  Names headers;  // "Name: value"
  std::string body;
  std::optional<AwsSigning> signing;
  size_t most_response_bytes = size_t{256} << 20;
  Micros most_silence = one_minute;

  // Unless null, it gets the body of a 2xx response piece by piece, decompressed and of any length, and its failure
  // is the request's. A signal then ends the request too.
  std::function<Result<void>(const HttpResponse&, std::string_view)> on_body;
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  // By name in lower case. Repeated links are joined by commas.
  std::string body;
};

// Keeps connections open between requests, and follows no redirect. Threads may share it.
class HttpClient {
 public:
  // Any status is a response. No connection, too long a silence or a body that is cut off is ErrorKind::unavailable.
  Result<HttpResponse> send(const HttpRequest& request);

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> idle_;
};

// Percent-encodes all but letters, digits and "-._~".
std::string url_encode(std::string_view text);

// `reference` as a browser would read it on the page at `base`, or nothing unless that gives an http or https URL.
std::optional<std::string> resolve_url(const std::string& base, const std::string& reference);

// "https://host:443". Empty for what is not such a URL.
std::string origin_of(const std::string& url);

// The wait that a Retry-After header asks for.
std::optional<Micros> parse_retry_after(const std::string& value);

// Whether a status means that the same request may succeed later.
bool is_passing_status(int status);

}  // namespace tidegate
