#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "base/http.h"
#include "sources/http/api_settings.h"

namespace tidegate {

// Asks one API, within its rate limits and with its credentials. Threads may share it.
class ApiClient {
 public:
  // Takes the body of one response. ErrorKind::unavailable from either function has the request made again.
  struct Reader {
    std::function<Result<void>()> begin;  // Before each attempt: what an earlier one gave is void.
    std::function<Result<void>(const HttpResponse&, std::string_view)> take;
    std::function<Result<void>(const HttpResponse&)> end;
    std::function<void(const std::string&)> on_wait;
    Names secrets;
  };

  explicit ApiClient(std::shared_ptr<const ApiSettings> settings) : settings_(std::move(settings)) {}

  const ApiSettings& settings() const { return *settings_; }

  // Follows redirects, and tries again after 429, 5xx and a broken connection. Gives the URL that answered. No
  // failure holds a URL or a secret.
  Result<std::string> get(const std::string& url, const Reader& reader);

 private:
  Result<HttpResponse> follow(std::string& url, const Reader& reader, std::string& token);
  Result<void> wait_for_turn(const Reader& reader);
  Result<std::string> access_token();
  void forget_token(const std::string& token);
  std::string without_own_secrets(const std::string& text, Names secrets) const;

  std::shared_ptr<const ApiSettings> settings_;
  HttpClient http_;

  std::mutex pace_mutex_;
  std::deque<Micros> sent_at_;  // By the steady clock, as are the other times. Some may be turns yet to come.
  Micros quiet_until_ = 0;

  std::mutex token_mutex_;
  std::string token_;
  Micros token_lasts_until_ = 0;
};

// The header for a user's name and password.
std::string basic_authorization(std::string_view user, std::string_view password);

}  // namespace tidegate
