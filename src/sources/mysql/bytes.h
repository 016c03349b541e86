#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace tidegate::mysql {

static_assert(std::endian::native == std::endian::little);

// These take at most eight bytes.
inline uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  if (bytes.size() == 8) {
    std::memcpy(&value, bytes.data(), 8);
  } else if (bytes.size() == 4) {
    std::memcpy(&value, bytes.data(), 4);
  } else {
    for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
  }
  return value;
}

inline uint64_t big_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

// This one takes at least one.
inline int64_t signed_little_endian(std::string_view bytes) {
  const size_t unused = 64 - 8 * bytes.size();
  return static_cast<int64_t>(little_endian(bytes) << unused) >> unused;
}

inline std::string as_little_endian(uint64_t value, size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

inline bool bit_at(std::string_view bitmap, size_t index) { return (bitmap[index / 8] >> (index % 8) & 1) != 0; }

// Takes fields from the front of some bytes. Past their end it gives zeros and empty views, and is no longer `ok`,
// so that a run of reads needs one check.
class Bytes {
 public:
  explicit Bytes(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) [[unlikely]] {
      ok_ = false;
      return rest_ = {};
    }
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number(size_t size) { return little_endian(take(size)); }
  uint8_t byte() { return static_cast<uint8_t>(number(1)); }

  // The protocol's length-encoded integer, and a string with one for its length.
  uint64_t packed() {
    const uint8_t first = byte();
    return first < 252 ? first : number(first == 252 ? 2 : first == 253 ? 3 : 8);
  }
  std::string_view packed_string() { return take(packed()); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace tidegate::mysql
