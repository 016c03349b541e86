#pragma once

#include <functional>
#include <optional>
#include <tuple>

#include "base/json.h"
#include "base/types.h"

// Values on their way to another process of the same build. Nothing is stored so, and the form may change at will.
namespace tidegate {

// Has either `members`, from TG_WIRE, or `write` and `read`.
template <typename T>
struct Wire {};

template <typename T>
Json to_wire(const T& value) {
  if constexpr (requires { Wire<T>::write(value); }) {
    return Wire<T>::write(value);
  } else if constexpr (requires { Wire<T>::members(value); }) {
    Json list = Json::array();
    std::apply([&](const auto&... member) { (list.push_back(to_wire(member)), ...); }, Wire<T>::members(value));
    return list;
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, Json>) {
    return value;
  } else {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(to_wire(item));
    return list;
  }
}

// Throws unless `json` is of that type.
template <typename T>
T from_wire(const Json& json) {
  if constexpr (requires { Wire<T>::read(json); }) {
    return Wire<T>::read(json);
  } else if constexpr (requires(T value) { Wire<T>::members(value); }) {
    T value{};
    size_t next = 0;
    std::apply([&]<typename... Member>(Member&... member) { ((member = from_wire<Member>(json.at(next++))), ...); },
               Wire<T>::members(value));
    return value;
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, Json>) {
    return json.get<T>();
  } else if constexpr (requires { typename T::mapped_type; }) {
    T map;
    for (const Json& entry : json)
      map.insert(from_wire<std::pair<typename T::key_type, typename T::mapped_type>>(entry));
    return map;
  } else {
    T list;
    list.reserve(json.size());
    for (const Json& item : json) list.push_back(from_wire<typename T::value_type>(item));
    return list;
  }
}

// It has to name every member, so one that is added later cannot be left behind unnoticed.
#define TG_WIRE(Struct, ...)           \
  template <>                          \
  struct Wire<Struct> {                \
    static auto members(auto& whole) { \
      auto& [__VA_ARGS__] = whole;     \
      return std::tie(__VA_ARGS__);    \
    }                                  \
  }

// For a member that the other process has no use for.
template <typename T>
struct StaysBehind {
  static Json write(const T& /*value*/) { return nullptr; }
  static T read(const Json& /*json*/) { return {}; }
};

template <typename Signature>
struct Wire<std::function<Signature>> : StaysBehind<std::function<Signature>> {};

template <typename First, typename Second>
struct Wire<std::pair<First, Second>> {
  static auto members(auto& whole) { return std::tie(whole.first, whole.second); }
};

template <typename T>
struct Wire<std::optional<T>> {
  static Json write(const std::optional<T>& value) { return value ? Json::array({to_wire(*value)}) : Json(); }
  static std::optional<T> read(const Json& json) {
    return json.is_null() ? std::nullopt : std::optional(from_wire<T>(json.at(0)));
  }
};

template <>
struct Wire<std::string> {  // Any bytes.
  static Json write(const std::string& text);
  static std::string read(const Json& json);
};

template <>
struct Wire<Schema> {
  static Json write(const Schema& schema);
  static Schema read(const Json& json);
};

template <>
struct Wire<Type> {
  static Json write(const Type& type);
  static Type read(const Json& json);
};

TG_WIRE(Error, kind, message, hint);

// For a Wire's `write` or `read`.
template <typename T>
T or_throw(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

}  // namespace tidegate
