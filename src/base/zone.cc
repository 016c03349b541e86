#include "base/zone.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>

namespace tidegate {
namespace {

// Spares the usual case the loading of the zone database.
bool is_utc(std::string_view zone) { return zone == "UTC" || zone == "Etc/UTC" || zone == "GMT"; }

std::chrono::sys_info rule_at(std::string_view zone, Micros instant) {
  return std::chrono::locate_zone(zone)->get_info(
      std::chrono::sys_time<std::chrono::microseconds>(std::chrono::microseconds(instant)));
}

}  // namespace

bool is_time_zone(std::string_view zone) {
  try {
    return is_utc(zone) || std::chrono::locate_zone(zone) != nullptr;
  } catch (const std::runtime_error&) {
    return false;
  }
}

Micros wall_clock(std::string_view zone, Micros instant) {
  return is_utc(zone) ? instant : instant + rule_at(zone, instant).offset.count() * one_second;
}

Micros instant_of(std::string_view zone, Micros wall) {
  if (is_utc(zone)) return wall;
  const std::chrono::local_time<std::chrono::microseconds> shown{std::chrono::microseconds(wall)};
  return std::chrono::locate_zone(zone)->to_sys(shown, std::chrono::choose::earliest).time_since_epoch().count();
}

std::optional<Micros> next_clock_change(std::string_view zone, Micros instant) {
  if (is_utc(zone)) return std::nullopt;
  const int64_t seconds = rule_at(zone, instant).end.time_since_epoch().count();
  return seconds < latest_time / one_second ? std::optional(seconds * one_second) : std::nullopt;
}

std::optional<Micros> clocks_went_back_to(std::string_view zone, Micros from, Micros to) {
  if (is_utc(zone)) return std::nullopt;
  for (auto rule = rule_at(zone, from); rule.end.time_since_epoch().count() <= to / one_second;) {
    const Micros change = rule.end.time_since_epoch().count() * one_second;
    const auto next = rule_at(zone, change);
    if (next.offset < rule.offset) return change + next.offset.count() * one_second;
    rule = next;
  }
  return std::nullopt;
}

}  // namespace tidegate
