#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tidegate {

using Names = std::vector<std::string>;

// These two change ASCII letters only.
std::string lower(std::string_view text);
std::string upper(std::string_view text);

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator);

// `text` between two `mark`s, with those inside doubled: how SQL and CSV quote.
std::string enclose(std::string_view text, char mark);
std::string enclosed_text(std::string_view quoted);  // The reverse, for the mark that it starts with.

bool is_utf8(std::string_view text);

// The longest start of `text` that has at most `bytes` bytes and ends between two characters.
std::string_view utf8_prefix(std::string_view text, size_t bytes);

// For messages and terminals: control characters and bytes that are not UTF-8 are written as escapes.
std::string printable(std::string_view text);

// A user's value in a message: printable, in double quotes, and cut short if long.
std::string quote(std::string_view text);

// `did you mean "x"?` for the one of `known` that is close to `typed`, else `otherwise`.
std::string suggest(std::string_view typed, std::span<const std::string> known, std::string otherwise);

// "<lead> a, b, c", cut short if there are many.
std::string listing(std::string_view lead, std::span<const std::string> names);

std::optional<int64_t> parse_integer(std::string_view text);
std::string environment(const char* variable);  // Empty if it is not set.
std::string to_hex(std::string_view bytes);
std::string from_hex(std::string_view hex);  // As far as it is pairs of digits.
std::string format_uuid(std::string_view sixteen_bytes);

std::string thousands(int64_t number);                           // 1,230
std::string counted(int64_t number, std::string_view singular);  // 1 row, 1,230 rows
std::string format_bytes(int64_t bytes);                         // 1.1 MB

// A short digest that is the same in every release.
std::string digest(std::string_view text);

}  // namespace tidegate
