#include "sync/tap_state.h"

#include <fmt/format.h>

namespace tidegate {
namespace {

constexpr int tap_state_version = 1;

std::string path_of(const Target& target) {
  return fmt::format(".tidegate/state/{}/tap.json", path_safe(target.pipeline().name));
}

}  // namespace

Result<TapState> TapState::read(const Target& target) {
  const std::optional<std::string> text = TG_TRY(get_if_present(target.store(), path_of(target)));
  if (!text) return TapState();
  const auto parse = [&]() -> Result<TapState> {
    const Json json = TG_TRY(parse_json(*text));
    TG_TRY(check_version(json, tap_state_version));
    return TapState{.state = json.at("state").get<std::string>(),
                    .commits = json.at("commits").get<std::map<std::string, int64_t>>(),
                    .is_imported = json.at("imported").get<bool>(),
                    .left_out = json.at("left_out").get<std::set<std::string>>(),
                    .awaited = json.at("awaited").get<std::map<std::string, int64_t>>(),
                    .catalog_flag = json.at("catalog_flag").get<std::string>()};
  };
  return within(printable(target.store().uri(path_of(target))) + " cannot be read", catching(parse),
                "restore it from a backup, or remove it to have the tap send everything again");
}

Result<void> TapState::write(const Target& target) const {
  const Json json{{"version", tap_state_version}, {"state", state},       {"commits", commits},
                  {"imported", is_imported},      {"left_out", left_out}, {"awaited", awaited},
                  {"catalog_flag", catalog_flag}};
  return within("the tap's state could not be saved", target.store().put(path_of(target), pretty_json(json)),
                "nothing is lost: the next run reads those records again");
}

}  // namespace tidegate
