#include "project/lake_settings.h"

#include <filesystem>

#include "project/length.h"
#include "store/store.h"

namespace tidegate {
namespace {

Result<std::string> parse_bucket(const Setting& setting, const std::string& folder) {
  std::string text = TG_TRY(setting.text());
  if (text.starts_with("file://")) text.erase(0, 7);
  if (text.empty() || text.starts_with('~')) {
    return setting.wrong(setting.key() + " is not a folder's path", "write one such as ./lake or ${HOME}/lake");
  }
  if (!text.contains("://")) return (std::filesystem::path(folder) / text / "").lexically_normal().string();
  return TG_TRY(within(setting.origin(), open_store(text)))->uri("") + "/";
}

Result<Retention> parse_retention(const Setting& setting) {
  const std::string text = TG_TRY(setting.text());
  if (const auto count = parse_integer(text); count && *count >= 0) return Retention{std::nullopt, count};
  if (const auto age = length_of(text)) return Retention{age, std::nullopt};
  return setting.wrong("retention cannot be " + quote(text),
                       "write a time such as 12h or 30d, or a count of snapshots");
}

// A URL is shown in messages, so it may hold no secret.
Result<std::string> parse_url(const Section& keys, const std::string& key) {
  std::string url = TG_TRY(keys.text(key));
  const bool is_web = url.starts_with("http://") || url.starts_with("https://");
  if (url.empty() || (is_web && url.find_first_of("@?# \r\n") == std::string::npos)) return url;
  return keys.find(key)->wrong(
      key + " is not the address of a server",
      "write one such as https://catalog.example.com/api; secrets go in `token` or `credential`");
}

Result<CatalogSettings> parse_catalog(const Setting& setting, const std::string& folder) {
  const Section keys =
      TG_TRY(setting.section({"uri", "warehouse", "namespace", "location", "vended_credentials", "token", "credential",
                              "oauth2_server_uri", "scope", "sigv4", "signing_name", "signing_region"}));
  CatalogSettings catalog;
  iceberg::RestSettings& rest = catalog.rest;
  rest.uri = TG_TRY(parse_url(keys, "uri"));
  rest.oauth2_server_uri = TG_TRY(parse_url(keys, "oauth2_server_uri"));
  for (const auto& [key, value] : {std::pair{"warehouse", &rest.warehouse},
                                   {"token", &rest.token},
                                   {"credential", &rest.credential},
                                   {"scope", &rest.scope},
                                   {"signing_name", &rest.signing_name},
                                   {"signing_region", &rest.signing_region}}) {
    *value = trim(TG_TRY(keys.text(key)));
  }
  rest.sigv4 = TG_TRY(keys.flag("sigv4")) || !rest.signing_name.empty();
  if (keys.find("vended_credentials") != nullptr) rest.vended_credentials = TG_TRY(keys.flag("vended_credentials"));
  if (const Setting* location = keys.find("location")) catalog.location = TG_TRY(parse_bucket(*location, folder));
  if (rest.uri.empty()) return setting.wrong("the catalog has no uri", "add `uri: https://catalog.example.com/api`");
  if (!rest.token.empty() && !rest.credential.empty()) {
    return setting.wrong("the catalog has both a token and a credential", "keep one");
  }
  if (const Setting* name_space = keys.find("namespace")) {
    const std::string text = TG_TRY(name_space->text());
    for (const std::string_view level : split(text, '.')) {
      if (level.empty() || path_safe(level) != level) {
        return name_space->wrong("namespace cannot be " + quote(text),
                                 "write a name such as raw, or raw.shop for two levels");
      }
      catalog.name_space.emplace_back(level);
    }
  }
  return catalog;
}

}  // namespace

Result<void> Keeping::read(const Section& keys) {
  if (const Setting* setting = keys.find("retention")) retention = TG_TRY(parse_retention(*setting));
  if (const Setting* setting = keys.find("deletes"))
    rewrites = TG_TRY(setting->choice({"position", "rewrite"})) == "rewrite";
  if (const Setting* setting = keys.find("on_schema_change"))
    reloads = TG_TRY(setting->choice({"fail", "reload"})) == "reload";
  return {};
}

Names CatalogSettings::namespace_of(const std::string& pipeline) const {
  return name_space.empty() ? Names{path_safe(pipeline)} : name_space;
}

Result<void> LakeSettings::read(const Section& keys, std::string_view bucket_key, const std::string& folder) {
  if (const Setting* setting = keys.find(bucket_key)) {
    bucket = TG_TRY(parse_bucket(*setting, folder));
    bucket_is_named = true;
  }
  if (const Setting* setting = keys.find("catalog")) catalog = TG_TRY(parse_catalog(*setting, folder));
  return keeping.read(keys);
}

}  // namespace tidegate
