#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tidegate {

// Keeps keys in the order written, since people read what we store.
using Json = nlohmann::ordered_json;

// Refuses nesting deeper than 200 levels.
Result<Json> parse_json(std::string_view text);

// On one line, or indented and ending in a line break. Bytes that are not UTF-8 become U+FFFD.
std::string compact_json(const Json& value);
std::string pretty_json(const Json& value);

// The member `key`, unless it is missing or null. Throws if it has another type.
template <typename T>
std::optional<T> optional_member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return std::nullopt;
  return found->get<T>();
}

template <typename T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// Every format that we store has a "version". Fails for one newer than `known`.
Result<void> check_version(const Json& stored, int known);
bool is_newer(const Json& stored, int known);

}  // namespace tidegate
