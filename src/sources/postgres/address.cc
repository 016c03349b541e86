#include "sources/postgres/address.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

namespace tidegate::postgres {
namespace {

using Settings = decltype(Address::settings);

// libpq's own complaints quote the URL, and it would take the tail of a password with "@" or "/" for a host or
// database, which later messages name. So those are refused here, in words of our own.
Result<void> add_url(const std::string& url, Settings& settings) {
  const auto malformed = [] {
    return fail(ErrorKind::config, "source.url is not a valid Postgres URL",
                "write postgres://user:password@host:5432/database?sslmode=require, with any @ / ? % or space in the "
                "password percent-encoded; or leave the password out and set PGPASSWORD");
  };
  const size_t scheme_end = url.find("://");
  if (scheme_end == std::string::npos) return malformed();
  const std::string_view rest = std::string_view(url).substr(scheme_end + 3);
  const size_t slash = std::min(rest.find('/'), rest.size());
  const std::string_view path = rest.substr(slash, rest.find('?', slash) - slash);
  if (std::ranges::count(rest.substr(0, slash), '@') > 1 || path.contains('@')) return malformed();

  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(PQconninfoParse(url.c_str(), nullptr),
                                                                             PQconninfoFree);
  if (!options) return malformed();
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val == nullptr) continue;
    const std::string_view value = option->val;
    if (option->keyword == std::string_view("port") &&
        value.find_first_not_of("0123456789,") != std::string_view::npos) {
      return malformed();
    }
    // After a slip such as "&" for "?", the server would repeat the password as part of a name.
    if (option->keyword != std::string_view("password") && lower(value).contains("password=")) return malformed();
    settings.emplace_back(option->keyword, value);
  }
  return {};
}

// The Singer taps for Postgres spell some of libpq's keywords their own way.
Result<void> add_config(const std::map<std::string, SourceSpec::Value>& config, Settings& settings) {
  const std::map<std::string, std::string> aliases{{"database", "dbname"},
                                                   {"username", "user"},
                                                   {"ssl_mode", "sslmode"},
                                                   {"ssl_certificate_authority", "sslrootcert"},
                                                   {"ssl_client_certificate", "sslcert"},
                                                   {"ssl_client_private_key", "sslkey"}};
  Names known{"ssl", "ssl_enable", "filter_schemas", "default_replication_method", "replication_slot", "publication"};
  for (const auto& [alias, keyword] : aliases) known.push_back(alias);
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(PQconninfoParse("", nullptr),
                                                                             PQconninfoFree);
  for (const PQconninfoOption* option = options.get(); option != nullptr && option->keyword != nullptr; ++option) {
    known.emplace_back(option->keyword);
  }

  for (const auto& [key, setting] : config) {
    const std::string& value = setting.text;
    const auto wrong = [&](const std::string& problem, std::string hint) {
      return fail(ErrorKind::config, setting.origin + ": " + problem, std::move(hint));
    };
    if (!std::ranges::contains(known, key)) {
      return wrong(
          fmt::format("unknown key {} in source.config", quote(key)),
          suggest(key, known, "it takes host, port, database, user, password, sslmode and libpq's other keywords"));
    }
    if (key == "replication_slot" || key == "publication") continue;
    if (value.contains("-----BEGIN")) {
      return wrong(fmt::format("{} holds a key or certificate itself", key), "give the path of its file");
    }
    if (key != "ssl" && key != "ssl_enable") {
      settings.emplace_back(aliases.contains(key) ? aliases.at(key) : key, value);
    } else if (lower(value) == "true") {
      settings.emplace_back("sslmode",
                            key == "ssl" ? "require" : "verify-full");  // An sslmode key sorts later, and wins.
    } else if (lower(value) != "false") {
      return wrong(fmt::format("{} must be true or false", key), "or set sslmode");
    }
  }
  return {};
}

}  // namespace

Result<Address> Address::from_spec(const SourceSpec& spec) {
  // libpq would send these to the server, and what is loaded must not depend on the machine that runs us.
  static std::once_flag once;
  std::call_once(once, [] {
    for (const char* variable : {"PGTZ", "PGDATESTYLE"}) ::unsetenv(variable);
  });
  // Keepalives turn a server that has vanished into an error within two minutes.
  Settings settings{{"keepalives_idle", "60"}, {"keepalives_interval", "10"}, {"keepalives_count", "6"}};
  if (std::getenv("PGCONNECT_TIMEOUT") == nullptr) settings.emplace_back("connect_timeout", "15");
  if (!spec.url.empty()) TG_TRY(within(spec.origin, add_url(spec.url, settings)));
  TG_TRY(add_config(spec.config, settings));
  for (auto& [keyword, value] : settings) {
    const bool is_path = keyword == "sslrootcert" || keyword == "sslcert" || keyword == "sslkey" ||
                         keyword == "sslcrl" || keyword == "passfile";
    if (is_path && !value.empty() && !value.starts_with('/') && value != "system") value.insert(0, spec.folder + "/");
  }
  settings.emplace_back("application_name", application_name);
  settings.emplace_back("client_encoding", "UTF8");
  return Address{std::move(settings)};
}

}  // namespace tidegate::postgres
