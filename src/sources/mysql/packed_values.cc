#include "sources/mysql/packed_values.h"

#include "sources/mysql/bytes.h"

namespace tidegate::mysql {
namespace {

// Digits go nine to a group, from the point outwards. This is the size of a group of so many.
constexpr std::array<size_t, 10> group_size{0, 1, 1, 2, 2, 3, 3, 4, 4, 4};

size_t size_of(unsigned digits) { return size_t{digits / 9} * 4 + group_size[digits % 9]; }

}  // namespace

std::optional<size_t> decimal_size(unsigned precision, unsigned scale) {
  if (precision == 0 || precision > most_decimal_digits || scale > precision) return std::nullopt;
  return size_of(precision - scale) + size_of(scale);
}

std::optional<std::string_view> decimal_text(std::string_view bytes, unsigned precision, unsigned scale,
                                             DecimalText& buffer) {
  if (decimal_size(precision, scale) != bytes.size()) return std::nullopt;
  // The first bit is set for a number that is not negative. One that is has all its other bits flipped.
  const bool negative = (bytes[0] & 0x80) == 0;
  char* start = buffer.data() + 1;
  char* end = start;
  *end++ = '0';
  uint8_t sign_bit = 0x80;
  bool valid = true;
  bool is_zero = true;
  const auto group = [&](unsigned digits) {
    uint32_t value = 0;
    for (const char byte : bytes.substr(0, group_size[digits])) {
      value = value << 8 | static_cast<uint8_t>((negative ? ~byte : byte) ^ std::exchange(sign_bit, 0));
    }
    bytes.remove_prefix(group_size[digits]);
    is_zero = is_zero && value == 0;
    for (unsigned i = digits; i-- > 0; value /= 10) end[i] = static_cast<char>('0' + value % 10);
    end += digits;
    valid = valid && value == 0;
  };
  const unsigned whole = precision - scale;
  group(whole % 9);
  for (unsigned i = 0; i < whole / 9; ++i) group(9);
  while (start + 1 < end && *start == '0') ++start;
  if (scale > 0) *end++ = '.';
  for (unsigned i = 0; i < scale / 9; ++i) group(9);
  group(scale % 9);
  if (negative && !is_zero) *--start = '-';
  return valid ? std::optional(std::string_view(start, end)) : std::nullopt;
}

}  // namespace tidegate::mysql
