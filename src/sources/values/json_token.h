#pragma once

#include <bit>

#include "sources/values/json_tape.h"

// JSON's numbers and words.
namespace tidegate {

// Flattened: the compiler would leave calls in what runs for every character.
[[gnu::flatten]] inline bool is_json_number(std::string_view text) {
  const auto take = [&](char c) {
    const bool found = text.starts_with(c);
    text.remove_prefix(found ? 1 : 0);
    return found;
  };
  const auto digits = [&] {
    const size_t before = text.size();
    while (!text.empty() && text[0] >= '0' && text[0] <= '9') text.remove_prefix(1);
    return text.size() < before;
  };
  take('-');
  if (!take('0') && !digits()) return text == "NaN" || text == "Infinity";
  if (take('.') && !digits()) return false;
  if (!take('e') && !take('E')) return text.empty();
  if (!take('+')) take('-');
  return digits() && text.empty();
}

// As JsonValue::small, with no branch on its length. Eight bytes must be readable.
inline int64_t small_number(std::string_view text) {
  static_assert(std::endian::native == std::endian::little);
  if (text.size() > 8 || (text[0] == '0' && text.size() > 1)) return -1;
  uint64_t digits = 0;
  std::memcpy(&digits, text.data(), sizeof digits);
  digits = (digits ^ 0x3030303030303030) << (64 - 8 * text.size());  // What follows it goes, and zeros lead.
  if (((digits | (digits + 0x7676767676767676)) & 0x8080808080808080) != 0) return -1;
  const uint64_t pairs = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
  const uint64_t fours = (pairs * 100 + (pairs >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<uint32_t>(fours * 10000 + (fours >> 32));
}

// Sets `value` to a `token` that is not empty, nested or a string, and says whether that is JSON.
[[gnu::always_inline]] inline bool take_bare_token(std::string_view token, JsonValue& value) {
  using Kind = JsonValue::Kind;
  value.text = token;
  value.small = small_number(token);
  value.kind = value.small >= 0 || is_json_number(token) ? Kind::number
               : token == "true" || token == "false"     ? Kind::boolean
                                                         : Kind::null;
  return value.kind != Kind::null || token == "null";
}

}  // namespace tidegate
