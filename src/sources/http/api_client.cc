#include "sources/http/api_client.h"

#include <arrow/util/base64.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/json.h"
#include "base/retry.h"
#include "base/secrets.h"
#include "sources/http/headers.h"

namespace tidegate {
namespace {

constexpr int most_redirects = 10;
constexpr int most_asked_waits = 30;
constexpr Micros longest_asked_wait = 2 * one_hour;
constexpr Micros wait_worth_a_word = 5 * one_second;
constexpr size_t most_error_bytes = size_t{4} << 20;

// `said` has no secret.
std::unexpected<Error> refusal(std::string_view who, int status, std::string_view said) {
  const std::string message = fmt::format("{} answered {}{}{}", who, status, trim(said).empty() ? "" : ": ",
                                          printable(utf8_prefix(trim(said), 300)));
  if (status == 401 || status == 403) return fail(ErrorKind::denied, message, "check `source.auth`");
  if (status == 429) return fail(ErrorKind::unavailable, message, "set `source.rate_limit` to what the API allows");
  if (is_passing_status(status)) return fail(ErrorKind::unavailable, message, "nothing is lost: run again later");
  return fail(message, "check source.url, and the table's `path` and `params`");
}

}  // namespace

std::string basic_authorization(std::string_view user, std::string_view password) {
  return "Authorization: Basic " + arrow::util::base64_encode(fmt::format("{}:{}", user, password));
}

std::string ApiClient::without_own_secrets(const std::string& text, Names secrets) const {
  secrets.insert(secrets.end(), settings_->secrets.begin(), settings_->secrets.end());
  Names spellings;
  collect_secrets({{"secret", secrets}}, spellings);
  return without_secrets(text, spellings);
}

Result<void> ApiClient::wait_for_turn(const Reader& reader) {
  std::unique_lock lock(pace_mutex_);
  Micros turn = std::max({steady_now(), quiet_until_, sent_at_.empty() ? 0 : sent_at_.back()});
  int64_t remembered = 0;
  for (const auto& [requests, period] : settings_->limits) {
    // With a little to spare, since requests do not all take equally long to arrive.
    if (std::ssize(sent_at_) >= requests)
      turn = std::max(turn, sent_at_[sent_at_.size() - requests] + period + std::min(period / 20, one_second));
    remembered = std::max(remembered, requests);
  }
  sent_at_.push_back(turn);
  if (std::ssize(sent_at_) > remembered) sent_at_.pop_front();
  lock.unlock();
  const Micros wait = turn - steady_now();
  if (wait >= wait_worth_a_word)
    reader.on_wait(fmt::format("it waits {} for the API's rate limit", format_duration(wait)));
  return pause_for(wait);
}

Result<std::string> ApiClient::access_token() {
  const std::scoped_lock lock(token_mutex_);
  if (!token_.empty() && steady_now() < token_lasts_until_) return token_;
  const ApiSettings::OAuth2& oauth2 = *settings_->oauth2;
  HttpRequest request{.method = "POST",
                      .url = oauth2.token_url,
                      .headers = {"Content-Type: application/x-www-form-urlencoded", "Accept: application/json"},
                      .body = "grant_type=client_credentials",
                      .most_response_bytes = most_error_bytes};
  auto params = oauth2.params;
  if (oauth2.sends_in_body) {
    params.insert({{"client_id", oauth2.client_id}, {"client_secret", oauth2.client_secret}});
  } else {
    request.headers.push_back(basic_authorization(url_encode(oauth2.client_id), url_encode(oauth2.client_secret)));
  }
  for (const auto& [name, value] : params) request.body += fmt::format("&{}={}", url_encode(name), url_encode(value));

  const Micros asked_at = steady_now();
  const HttpResponse response = TG_TRY(within("auth.token_url", http_.send(request)));
  if (response.status / 100 != 2) {
    const std::optional<Micros> asked = parse_retry_after(header_of(response, "retry-after"));
    if (is_passing_status(response.status) && asked <= longest_asked_wait) TG_TRY(pause_for(asked.value_or(0)));
    Error error = refusal("auth.token_url", response.status, without_own_secrets(response.body, {})).error();
    if (error.kind != ErrorKind::unavailable)
      error.hint = "check `client_id` and `client_secret`; some servers need `credentials_in: body`";
    return std::unexpected(error);
  }
  const Json answer = parse_json(response.body).value_or(Json());
  if (!answer.contains("access_token") || !answer["access_token"].is_string())
    return fail("auth.token_url answered with no access_token", "check that it is the server's OAuth2 token endpoint");
  const Json lifetime = answer.value("expires_in", Json());
  const int64_t seconds =
      parse_integer(lifetime.is_string() ? lifetime.get<std::string>() : lifetime.dump()).value_or(3600);
  token_lasts_until_ = asked_at + std::clamp<int64_t>(seconds, 0, 86'400) * one_second / 10 * 9;
  return token_ = answer["access_token"].get<std::string>();
}

void ApiClient::forget_token(const std::string& token) {
  const std::scoped_lock lock(token_mutex_);
  if (token_ == token) token_.clear();
}

// Leaves in `url` where it has ended, and in `token` the one that it has sent there, if any.
Result<HttpResponse> ApiClient::follow(std::string& url, const Reader& reader, std::string& token) {
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    HttpRequest request{.url = url,
                        .most_response_bytes = most_error_bytes,
                        .most_silence = settings_->timeout,
                        .on_body = reader.take};
    token.clear();
    if (origin_of(url) == origin_of(settings_->url)) {
      TG_TRY(wait_for_turn(reader));
      request.headers = settings_->headers;
      if (settings_->oauth2) request.headers.push_back("Authorization: Bearer " + (token = TG_TRY(access_token())));
    }
    HttpResponse response = TG_TRY(http_.send(request));
    if (response.status / 100 != 3 || !response.headers.contains("location")) return response;
    std::optional<std::string> next = resolve_url(url, header_of(response, "location"));
    if (!next) return fail("the API redirects to what is not an http or https URL", "check source.url");
    url = *std::move(next);
  }
  return fail("the API redirects more than 10 times", "check source.url");
}

Result<std::string> ApiClient::get(const std::string& url, const Reader& reader) {
  Backoff backoff;
  bool has_new_token = false;
  for (int asked_waits = 0;;) {
    TG_TRY(reader.begin());
    std::string reached = url;
    std::string token;
    const Result<HttpResponse> response = follow(reached, reader, token);
    Names secrets = reader.secrets;
    secrets.push_back(token);
    Result<void> outcome = response.and_then([&](const HttpResponse& got) -> Result<void> {
      if (got.status / 100 == 2) return reader.end(got);
      return refusal("the API", got.status, without_own_secrets(got.body, secrets));
    });
    if (outcome) return reached;

    Error& error = outcome.error();
    error.message = without_own_secrets(error.message, secrets);
    if (response && response->status == 401 && !token.empty() && !std::exchange(has_new_token, true)) {
      forget_token(token);
      continue;
    }
    if (error.kind == ErrorKind::denied && origin_of(reached) != origin_of(settings_->url))
      error.hint = fmt::format("it led to {}, and credentials go only to the host of source.url", origin_of(reached));
    if (error.kind != ErrorKind::unavailable) return std::unexpected(error);
    const std::optional<Micros> asked =
        response ? parse_retry_after(header_of(*response, "retry-after")) : std::nullopt;
    if (asked > longest_asked_wait)
      return fail(fmt::format("{}, and asks for a wait of {}", error.message, format_duration(*asked)), error.hint);
    if (asked > 0 && ++asked_waits <= most_asked_waits) {
      std::unique_lock lock(pace_mutex_);
      quiet_until_ = std::max(quiet_until_, steady_now() + *asked);
      lock.unlock();
      if (origin_of(url) != origin_of(settings_->url)) TG_TRY(pause_for(*asked));
    } else if (asked > 0 || !backoff.again()) {
      TG_TRY(check_interrupt());
      error.message +=
          fmt::format(" (after {})", counted(backoff.attempts() + std::min(asked_waits, most_asked_waits), "attempt"));
      if (error.hint.empty()) error.hint = "nothing is lost: the next run asks for the same again";
      return std::unexpected(error);
    }
  }
}

}  // namespace tidegate
