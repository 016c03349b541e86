#include "project/source_keys.h"

#include <fmt/format.h>

#include <filesystem>

#include "project/api_keys.h"
#include "project/length.h"
#include "project/text_file.h"

namespace tidegate {
namespace {

const Names& tap_keys() {
  static const Names keys{"discover", "catalog_flag", "timeout", "commit_interval"};
  return keys;
}

Result<std::string> config_path(const Setting& config, const std::string& folder) {
  std::string path = TG_TRY(config.text());
  if (path.starts_with("~/")) path.replace(0, 1, environment("HOME"));
  path = std::filesystem::path(folder) / path;
  // What is no file's name may be the settings themselves, and so is not shown.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    return config.wrong("config names no file", "write the path of a JSON file, or the keys and values beneath it");
  return path;
}

Result<void> parse_tap(const Section& keys, TapSettings& tap) {
  tap.command = TG_TRY(keys.find("tap")->names());
  if (keys.find("discover") != nullptr) tap.discovers = TG_TRY(keys.flag("discover"));
  if (const Setting* flag = keys.find("catalog_flag"))
    tap.catalog_flag = TG_TRY(flag->choice({"--catalog", "--properties"}));
  for (const auto& [key, length] : {std::pair{"timeout", &tap.timeout}, {"commit_interval", &tap.commit_interval}}) {
    const Setting* setting = keys.find(key);
    if (setting == nullptr) continue;
    const std::string text = TG_TRY(setting->text());
    *length = length_of(text).value_or(0);
    if (*length <= 0)
      return setting->wrong(fmt::format("{} cannot be {}", key, quote(text)), "write a time such as 30s, 10m or 2h");
  }
  return {};
}

Result<void> refuse_keys(const Section& keys, const Names& refused, std::string_view owner, std::string_view hint) {
  for (const std::string& key : refused) {
    if (const Setting* setting = keys.find(key))
      return setting->wrong(fmt::format("`{}` is a setting of {}", key, owner), std::string(hint));
  }
  return {};
}

}  // namespace

const Names& source_keys() {
  static const Names keys{"url",
                          "tap",
                          "config",
                          "native",
                          "default_replication_method",
                          "replication_slot",
                          "publication",
                          "discover",
                          "catalog_flag",
                          "timeout",
                          "commit_interval",
                          "auth",
                          "headers",
                          "rate_limit"};
  return keys;
}

Result<std::optional<Reader>> parse_reader(const Section& keys) {
  const Setting* tap = keys.find("tap");
  const Setting* native = keys.find("native");
  const bool is_native = native == nullptr || TG_TRY(native->flag());
  if (tap != nullptr && tap->is_list()) return Reader::tap;
  if (tap != nullptr) return reader_of({.tap = tap->text().value_or("?")}, is_native);
  if (!is_native) return native->wrong("`native: false` needs a `tap`", "remove it, or name the tap to run");
  const Result<std::string> url = keys.text("url");
  return url ? std::optional(reader_of({.url = std::string(trim(*url))}, true)) : std::nullopt;
}

Result<Section> config_keys(const Setting& config, const std::string& folder) {
  if (config.is_section()) return config.section();
  const std::string path = TG_TRY(config_path(config, folder));
  const std::string shown = printable(std::filesystem::path(path).filename().string());
  return TG_TRY(Setting::parse(TG_TRY(read_text_file(path, shown)), shown, Variables::none())).section();
}

Result<void> parse_config(const Setting& config, Reader reader, SourceSpec& source) {
  if (reader == Reader::tap) {
    if (config.is_section()) source.singer.config = TG_TRY(config.json());
    if (!config.is_section()) source.singer.config_file = TG_TRY(config_path(config, source.folder));
    return {};
  }
  const Section keys = TG_TRY(config_keys(config, source.folder));
  for (const Setting& entry : keys.members()) {
    if (entry.is_empty() && entry.key().contains(':'))
      return entry.wrong("a key here has no value", "put a space after the colon");
    if (entry.is_empty() || entry.key() == "default_replication_method") continue;
    if (reader == Reader::files)
      return entry.wrong("files have no config", "a bucket takes its cloud's usual variables, such as AWS_REGION");
    if (entry.key() != "filter_schemas") {
      source.config[entry.key()] = {TG_TRY(entry.text()), entry.origin()};
      continue;
    }
    for (const std::string& names : TG_TRY(entry.names())) {
      for (const std::string_view name : split(names, ',')) source.schemas.emplace_back(trim(name));
    }
  }
  return {};
}

Result<SourceSpec> parse_source(const Setting& setting, const Section& keys, Reader reader, const std::string& folder) {
  SourceSpec source{.folder = folder, .origin = setting.origin()};
  source.url = trim(TG_TRY(keys.text("url")));
  if (const Setting* tap = keys.find("tap")) {
    if (const Names words = TG_TRY(tap->names()); !words.empty()) source.tap = words[0];
  }
  if (source.url.empty() == source.tap.empty() || (reader == Reader::tap && source.tap.empty())) {
    return setting.wrong("source needs either a url or a tap",
                         "write `url: postgres://user@host/database`, `url: sqlite:shop.db` or `url: ./exports`");
  }
  source.origin = keys.find(source.tap.empty() ? "url" : "tap")->origin();
  const Names log_keys{"replication_slot", "publication"};
  if (reader == Reader::tap) {
    TG_TRY(parse_tap(keys, source.singer));
    TG_TRY(refuse_keys(keys, log_keys, "the built-in readers", "put the tap's own settings under `config`"));
  } else {
    Names of_taps = tap_keys();
    if (reader == Reader::api) std::erase(of_taps, "timeout");
    TG_TRY(refuse_keys(keys, of_taps, "Singer taps", "remove it, or name a `tap` with `native: false`"));
  }
  if (reader == Reader::api) {
    TG_TRY(refuse_keys(keys, {"replication_slot", "publication", "config"}, "databases and taps",
                       "an API has `auth` and `headers`"));
    source.api = TG_TRY(parse_api(keys, source.url));
  } else {
    TG_TRY(refuse_keys(keys, api_keys(), "APIs", "remove it, or make source.url an https:// address"));
  }
  for (const std::string& key : log_keys) {
    if (const Setting* entry = keys.find(key)) source.config[key] = {TG_TRY(entry->text()), entry->origin()};
  }
  if (const Setting* config = keys.find("config")) TG_TRY(parse_config(*config, reader, source));
  return source;
}

}  // namespace tidegate
