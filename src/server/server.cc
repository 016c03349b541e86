#include "server/server.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/api.h"
#include "server/guard.h"
#include "server/listener.h"

namespace tidegate::web {
namespace {

constexpr const char* token_variable = "TIDEGATE_TOKEN";
constexpr int usual_port = 9700;

Result<std::string> take_token(const Project& project, const std::string& host) {
  std::string token = project.variables().find(token_variable).value_or("");
  ::unsetenv(token_variable);
  const std::string hint = "set TIDEGATE_TOKEN, in the environment or in .env, to what `openssl rand -hex 24` prints";
  if (token.empty() && !is_loopback(host))
    return fail(ErrorKind::config, fmt::format("other machines can reach {}, so it needs a token", quote(host)), hint);
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '%'; };
  if (!token.empty() && (token.size() < 16 || !std::ranges::all_of(token, is_plain)))
    return fail(ErrorKind::config, "TIDEGATE_TOKEN must have at least 16 ASCII characters, with no space or %", hint);
  return token;
}

}  // namespace

Result<Server> Server::start(const ServerOptions& options) {
  const Project project = TG_TRY(Project::open(options.project));
  const std::string token = TG_TRY(take_token(project, options.host));
  const auto api = std::make_shared<Api>(
      Jobs::Options{project.folder(), options.jobs, options.threads, options.on_line}, options.max_age);
  const Listener::Handlers handlers{[token](const Request& request) { return refusal_of(request, token); },
                                    [api](const Request& request) { return api->answer(request); }};
  Result<std::unique_ptr<Listener>> started =
      Listener::start(options.host, options.port.value_or(usual_port), handlers);
  if (!started && !options.port) started = Listener::start(options.host, 0, handlers);
  const std::shared_ptr<Listener> listener = TG_TRY(std::move(started));
  const std::string host = options.host.contains(':') ? "[" + options.host + "]" : options.host;
  return Server{fmt::format("{}:{}", host, listener->port()), listener};
}

}  // namespace tidegate::web
