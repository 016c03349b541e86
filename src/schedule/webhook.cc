#include "schedule/webhook.h"

#include <fmt/format.h>

#include "base/http.h"
#include "base/retry.h"
#include "run/record.h"

namespace tidegate {
namespace {

// Chats read <...> as a link or a mention.
std::string plain_text(std::string_view text) {
  std::string plain;
  for (const char c : text) plain += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  return plain;
}

}  // namespace

Result<void> call_webhook(const Timing& timing, const std::string& name, const Error& error,
                          std::optional<Micros> session) {
  if (!timing.webhook) return {};
  const std::string when = session ? format_zoned(*session, timing.zone) : "";
  const Json body{{"text", plain_text(fmt::format("tidegate: {} failed{}{}: {}", name, session ? " for " : "", when,
                                                  error.message))},
                  {"name", name},
                  {"status", "failure"},
                  {"session_time", session ? Json(when) : Json()},
                  {"error", error_to_json(error)}};
  HttpClient client;
  const auto post = [&]() -> Result<void> {
    const std::string url = TG_TRY(timing.webhook->text());
    const HttpResponse response =
        TG_TRY(client.send({.method = "POST",
                            .url = url,
                            .headers = {"Content-Type: application/json"},
                            .body = compact_json(body),
                            .most_response_bytes = size_t{1} << 20,
                            .most_silence = 10 * one_second,
                            .on_body = [](const HttpResponse&, std::string_view) { return Result<void>(); }}));
    if (response.status / 100 == 2) return {};
    return fail(is_passing_status(response.status) ? ErrorKind::unavailable : ErrorKind::failed,
                fmt::format("it answered {}", response.status));
  };
  return within("the webhook was not told of the failure", with_retries(post));
}

}  // namespace tidegate
