#include "base/session.h"

#include <algorithm>
#include <array>

#include "base/moment.h"

namespace tidegate {
namespace {

constexpr std::array<std::string_view, 4> prefixes{"session_", "last_session_", "next_session_",
                                                   "last_executed_session_"};

// Each suffix, and its format.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> forms{{{"time", "YYYY-MM-DDTHH:mm:ssZ"},
                                                                              {"date", "YYYY-MM-DD"},
                                                                              {"date_compact", "YYYYMMDD"},
                                                                              {"local_time", "YYYY-MM-DD HH:mm:ss"},
                                                                              {"tz_offset", "ZZ"},
                                                                              {"unixtime", "X"}}};

}  // namespace

std::string format_zoned(Micros instant, std::string_view zone) {
  return *format_moment(instant, zone, forms[0].second);
}

Result<std::optional<std::string>> Session::variable(std::string_view name) const {
  const auto prefix = std::ranges::find_if(prefixes, [&](std::string_view start) { return name.starts_with(start); });
  if (prefix == prefixes.end()) return std::nullopt;
  const auto form =
      std::ranges::find_if(forms, [&](const auto& one) { return one.first == name.substr(prefix->size()); });
  if (form == forms.end()) return std::nullopt;

  std::optional<Micros> instant;
  if (*prefix == "session_") instant = time;
  if (*prefix == "last_session_") instant = last();
  if (*prefix == "next_session_") instant = next();
  if (*prefix == "last_executed_session_" && last_executed) instant = TG_TRY(last_executed());
  // With no such session Digdag gives the zone's offset in 1970, and nothing else.
  if (!instant && form->first != "tz_offset") return "";
  return TG_TRY(format_moment(instant.value_or(0), zone(), form->second));
}

const Names& Session::variable_names() {
  static const Names names = [] {
    Names all;
    for (const std::string_view prefix : prefixes) {
      for (const auto& [suffix, format] : forms) all.push_back(std::string(prefix).append(suffix));
    }
    return all;
  }();
  return names;
}

}  // namespace tidegate
