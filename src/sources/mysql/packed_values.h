#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "sources/mysql/value_writer.h"

// The forms in which the log and binary JSON both hold decimals and times.
namespace tidegate::mysql {

inline constexpr unsigned most_decimal_digits = 81;
using DecimalText = std::array<char, most_decimal_digits + 3>;

// Nothing if no decimal has that precision and scale.
std::optional<size_t> decimal_size(unsigned precision, unsigned scale);

// A view of `buffer`, with every digit of the scale. Nothing if `bytes` are no such decimal.
std::optional<std::string_view> decimal_text(std::string_view bytes, unsigned precision, unsigned scale,
                                             DecimalText& buffer);

// From ten bits of hours, six of minutes and six of seconds.
inline Micros unpack_clock(uint64_t bits) {
  return static_cast<Micros>((bits >> 12 & 0x3FF) * 3600 + (bits >> 6 & 63) * 60 + (bits & 63)) * one_second;
}

// From 17 bits of months, 13 to a year, five of days and 17 of the clock.
inline CivilTime unpack_datetime(uint64_t bits, Micros fraction) {
  const auto months = static_cast<unsigned>(bits >> 22 & 0x1FFFF);
  return {months / 13, months % 13, static_cast<unsigned>(bits >> 17 & 31), unpack_clock(bits & 0x1FFFF) + fraction};
}

}  // namespace tidegate::mysql
