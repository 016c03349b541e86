#pragma once

#include <cstdint>

namespace tidegate::mysql {

// The numbers that results, the binary log and binary JSON give to types.
enum class FieldType : uint8_t {
  old_decimal = 0,
  int8 = 1,
  int16 = 2,
  int32 = 3,
  float32 = 4,
  float64 = 5,
  timestamp = 7,
  int64 = 8,
  int24 = 9,
  date = 10,
  time = 11,
  datetime = 12,
  year = 13,
  varchar = 15,
  bit = 16,
  timestamp2 = 17,
  datetime2 = 18,
  time2 = 19,
  typed_array = 20,
  compressed_blob = 140,
  compressed_varchar = 141,
  vector = 242,
  json = 245,
  decimal = 246,
  enumeration = 247,
  set = 248,
  blob = 252,

  string = 254,
  geometry = 255,
};

}  // namespace tidegate::mysql
