#include "project/api_keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/secrets.h"
#include "project/length.h"
#include "sources/http/api_client.h"

namespace tidegate {
namespace {

Result<std::string> required(const Setting& parent, const Section& keys, const char* key) {
  std::string text = TG_TRY(keys.text(key));
  if (!text.empty()) return text;
  return parent.wrong(fmt::format("{} needs `{}`, which is missing or empty", parent.key(), key), "add it");
}

Result<void> check_url(const Setting& setting, const std::string& url) {
  const std::string_view host = split(std::string_view(url).substr(std::min(url.find("//") + 2, url.size())), '/')[0];
  if (host.contains('@')) return setting.wrong(setting.key() + " holds a user or a password", "put those under `auth`");
  if (!origin_of(url).empty()) return {};
  return setting.wrong(setting.key() + " is not a valid URL", "write one such as https://api.example.com/v1");
}

Result<void> add_header(const Setting& setting, const std::string& name, const std::string& value, ApiSettings& api) {
  const auto is_of_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  if (name.empty() || !std::ranges::all_of(name, is_of_name))
    return setting.wrong("that is not a header's name",
                         "write letters, digits and hyphens, and a space after the colon");
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' '; }))
    return setting.wrong(fmt::format("the value of the header {} holds a line break", name), "remove it");
  api.headers.push_back(name + ": " + value);
  return {};
}

Result<void> parse_oauth2(const Setting& auth, ApiSettings& api) {
  const Section keys =
      TG_TRY(auth.section({"type", "token_url", "client_id", "client_secret", "scope", "audience", "credentials_in"}));
  ApiSettings::OAuth2& oauth2 =
      api.oauth2.emplace(TG_TRY(required(auth, keys, "token_url")), TG_TRY(required(auth, keys, "client_id")),
                         TG_TRY(required(auth, keys, "client_secret")));
  TG_TRY(check_url(*keys.find("token_url"), oauth2.token_url));
  for (const char* key : {"scope", "audience"}) {
    if (const Setting* param = keys.find(key)) oauth2.params[key] = join(TG_TRY(param->names()), " ");
  }
  if (const Setting* place = keys.find("credentials_in"))
    oauth2.sends_in_body = TG_TRY(place->choice({"header", "body"})) == "body";
  api.secrets.insert(api.secrets.end(), {oauth2.client_secret, basic_authorization(url_encode(oauth2.client_id),
                                                                                   url_encode(oauth2.client_secret))});
  return {};
}

Result<void> parse_auth(const Setting& auth, ApiSettings& api) {
  const Section any = TG_TRY(auth.section());
  if (any.find("type") == nullptr) return auth.wrong("auth has no type", "add one of bearer, basic, header and oauth2");
  const std::string type = TG_TRY(any.find("type")->choice({"bearer", "basic", "header", "oauth2"}));
  if (type == "oauth2") return parse_oauth2(auth, api);
  if (type == "basic") {
    const Section keys = TG_TRY(auth.section({"type", "username", "password"}));
    const std::string user = TG_TRY(required(auth, keys, "username"));
    const std::string password = TG_TRY(keys.text("password"));
    api.headers.push_back(basic_authorization(user, password));
    api.secrets.insert(api.secrets.end(), {user, password, api.headers.back()});
    return {};
  }
  const bool is_bearer = type == "bearer";
  const Section keys = TG_TRY(auth.section(is_bearer ? Names{"type", "token"} : Names{"type", "name", "value"}));
  const std::string secret = api.secrets.emplace_back(TG_TRY(required(auth, keys, is_bearer ? "token" : "value")));
  return add_header(auth, is_bearer ? "Authorization" : TG_TRY(required(auth, keys, "name")),
                    is_bearer ? "Bearer " + secret : secret, api);
}

// "3/s", "60/h" or "100/15m".
Result<void> parse_limits(const Setting& setting, ApiSettings& api) {
  static const std::map<std::string, std::string> words{
      {"second", "s"}, {"minute", "m"}, {"min", "m"}, {"hour", "h"}, {"day", "d"}};
  for (const std::string& text : TG_TRY(setting.names())) {
    const size_t slash = std::min(text.find('/'), text.size());
    std::string period(trim(text.substr(std::min(slash + 1, text.size()))));
    if (words.contains(period)) period = words.at(period);
    const ApiSettings::Limit& limit =
        api.limits.emplace_back(parse_integer(trim(text.substr(0, slash))).value_or(0),
                                length_of(period).value_or(parse_duration("1" + period).value_or(0)));
    if (limit.requests <= 0 || limit.requests > 1'000'000 || limit.period <= 0)
      return setting.wrong("rate_limit cannot be " + quote(text),
                           "write up to a million requests in a time, as 3/s, 60/h or 100/15m");
  }
  return {};
}

}  // namespace

const Names& api_keys() {
  static const Names keys{"auth", "headers", "rate_limit"};
  return keys;
}

Result<std::shared_ptr<const ApiSettings>> parse_api(const Section& source, const std::string& url) {
  ApiSettings api{.url = url};
  const Setting& written = *source.find("url");
  TG_TRY(check_url(written, url));
  if (url.contains('?') || url.contains('#'))
    return written.wrong("source.url has a query", "put that under each table's `params`");
  for (const std::string& name : Variables::names_in(TG_TRY(written.written())))
    collect_secrets({{name, written.variables().find(name).value_or("")}}, api.secrets);
  const Section headers = TG_TRY(source.section("headers"));
  for (const Setting& header : headers.members()) {
    TG_TRY(add_header(header, header.key(), TG_TRY(header.text()), api));
    if (!lower(header.key()).starts_with("accept")) api.secrets.push_back(TG_TRY(header.text()));
  }
  if (const Setting* auth = source.find("auth")) TG_TRY(parse_auth(*auth, api));
  if (const Setting* limits = source.find("rate_limit")) TG_TRY(parse_limits(*limits, api));
  if (const Setting* timeout = source.find("timeout")) {
    api.timeout = length_of(TG_TRY(timeout->text())).value_or(0);
    if (api.timeout < one_second)
      return timeout->wrong("timeout must be a second or more", "write a time such as 30s or 10m");
  }
  return std::make_shared<const ApiSettings>(std::move(api));
}

}  // namespace tidegate
