#include "sources/mysql/address.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace tidegate::mysql {
namespace {

using Settings = std::map<std::string, SourceSpec::Value>;

// The last three are tap-mysql's, and ask for what is found out or not needed here.
const Names known_keys{"host",     "port",   "socket",   "user",    "password",   "database",        "ssl",
                       "ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "filter_dbs", "connect_timeout", "server_id",
                       "use_gtid", "engine", "charset"};

std::string key_of(std::string_view written) {
  std::string key = lower(written);
  std::ranges::replace(key, '-', '_');
  return key == "sslmode" ? "ssl_mode" : key == "username" ? "user" : key == "dbname" ? "database" : key;
}

std::optional<std::string> percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%') {
      const char* digits = text.data() + i + 1;
      if (i + 2 >= text.size() || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
      i += 2;
    }
    if (byte == 0) return std::nullopt;
    plain += static_cast<char>(byte);
  }
  return plain;
}

// What follows the first `mark`, which is cut from `text` with it.
std::string_view cut_tail(std::string_view& text, char mark) {
  const size_t at = text.find(mark);
  if (at == std::string_view::npos) return {};
  return std::exchange(text, text.substr(0, at)).substr(at + 1);
}

// The tail of a password with "@", "/" or "?" would be taken for a host or database, which later messages name.
// So whatever is in doubt is refused.
bool add_url(const SourceSpec& spec, Settings& settings) {
  bool valid = spec.url.contains("://");
  const auto set = [&](const std::string& key, std::string_view text) {
    const auto value = percent_decoded(text);
    valid = valid && value && std::ranges::contains(known_keys, key) &&
            (key == "password" || !lower(*value).contains("password="));
    if (valid && !value->empty()) settings[key] = {*value, spec.origin};
  };
  if (!valid) return false;
  std::string_view authority = std::string_view(spec.url).substr(spec.url.find("://") + 3);
  const std::string_view query = cut_tail(authority, '?');
  const std::string_view path = cut_tail(authority, '/');
  if (std::ranges::count(authority, '@') > 1 || path.contains('@') || query.contains('@')) return false;
  if (authority.contains('@')) {
    std::string_view user = authority;
    authority = cut_tail(user, '@');
    set("password", cut_tail(user, ':'));
    set("user", user);
  }
  std::string_view host = authority;
  std::string_view port;
  if (host.starts_with('[')) {
    host.remove_prefix(1);
    std::string_view after = cut_tail(host, ']');
    port = cut_tail(after, ':');
  } else {
    port = cut_tail(host, ':');
  }
  set("host", host);
  set("port", port);
  set("database", path);
  for (std::string_view key : split(query, '&')) {
    const std::string_view value = cut_tail(key, '=');
    if (!key.empty()) set(key_of(key), value);
  }
  return valid && port.find_first_not_of("0123456789") == std::string_view::npos;
}

std::unexpected<Error> wrong(const SourceSpec::Value& setting, std::string_view problem, std::string hint) {
  return fail(ErrorKind::config, fmt::format("{}: {}", setting.origin, problem), std::move(hint));
}

Result<TlsMode> tls_mode(const Settings& settings) {
  const bool has_authority = settings.contains("ssl_ca");
  if (const auto mode = settings.find("ssl_mode"); mode != settings.end()) {
    const Names modes{"disabled", "preferred", "required", "verify_ca", "verify_identity"};
    const auto found = std::ranges::find(modes, key_of(mode->second.text));
    if (found == modes.end()) return wrong(mode->second, "that ssl_mode is not known", listing("choose among", modes));
    const auto chosen = static_cast<TlsMode>(found - modes.begin());
    if (chosen >= TlsMode::verify_ca && !has_authority) {
      return wrong(mode->second, fmt::format("ssl_mode {} needs ssl_ca", *found),
                   "set ssl_ca to the file of the authority that signed the server's certificate");
    }
    return chosen;
  }
  const auto flag = settings.find("ssl");
  const std::string wanted = flag == settings.end() ? "false" : lower(flag->second.text);
  if (wanted != "true" && wanted != "false") return wrong(flag->second, "ssl must be true or false", "or set ssl_mode");
  if (has_authority) return TlsMode::verify_ca;
  return wanted == "true" || settings.contains("ssl_cert") ? TlsMode::required : TlsMode::preferred;
}

}  // namespace

Result<Address> Address::from_spec(const SourceSpec& spec) {
  Settings settings;
  if (!spec.url.empty() && !add_url(spec, settings)) {
    return fail(ErrorKind::config, spec.origin + ": source.url is not a valid MySQL URL",
                "write mysql://user:password@host:3306/database?ssl-mode=required, with any @ / ? % or space in the "
                "password percent-encoded; or leave the password out and set MYSQL_PWD");
  }
  for (const auto& [key, setting] : spec.config) {
    if (!std::ranges::contains(known_keys, key_of(key))) {
      return wrong(setting, fmt::format("unknown key {} in source.config", quote(key)),
                   suggest(key, known_keys, listing("it takes", known_keys)));
    }
    if (setting.text.contains("-----BEGIN")) {
      return wrong(setting, key + " holds a key or certificate itself", "give the path of its file");
    }
    settings[key_of(key)] = setting;
  }

  const auto tls = TG_TRY(tls_mode(settings));
  Address address{.schemas = spec.schemas, .tls = tls};
  for (const auto& [key, setting] : settings) {
    const std::string& value = setting.text;
    const std::string path = value.starts_with('/') ? value : spec.folder + "/" + value;
    if (key == "host") address.host = value;
    if (key == "socket") address.socket = path;
    if (key == "user") address.user = value;
    if (key == "password") address.password = value;
    if (key == "database") address.database = value;
    if (key == "ssl_ca") address.tls_ca = path;
    if (key == "ssl_cert") address.tls_certificate = path;
    if (key == "ssl_key") address.tls_key = path;
    if (key == "filter_dbs") {
      for (const std::string_view name : split(value, ',')) address.schemas.emplace_back(trim(name));
    }
    if (key != "port" && key != "connect_timeout") continue;
    const int64_t number = parse_integer(value).value_or(0);
    if (number < 1 || number > 65535) return wrong(setting, key + " is not a number from 1 to 65535", "mend it");
    if (key == "port") address.port = static_cast<unsigned>(number);
    if (key == "connect_timeout") address.connect_seconds = number;
  }
  return address;
}

}  // namespace tidegate::mysql
