#pragma once

#include <optional>

#include "base/error.h"
#include "sources/mysql/bytes.h"

namespace tidegate::mysql {

// Those from 160 on are MariaDB's.
enum class EventType : uint8_t {
  unknown = 0,
  query = 2,
  stop = 3,
  rotate = 4,
  int_variable = 5,
  append_block = 9,
  delete_file = 11,
  random_seed = 13,
  user_variable = 14,
  format = 15,
  commit = 16,
  begin_load = 17,
  execute_load = 18,
  table_map = 19,
  insert_v1 = 23,
  update_v1 = 24,
  remove_v1 = 25,
  incident = 26,
  heartbeat = 27,
  ignorable = 28,
  rows_query = 29,
  insert = 30,
  update = 31,
  remove = 32,
  gtid = 33,
  anonymous_gtid = 34,
  previous_gtids = 35,
  transaction_context = 36,
  view_change = 37,
  xa_prepare = 38,
  partial_update = 39,
  payload = 40,
  heartbeat_v2 = 41,
  tagged_gtid = 42,
  annotation = 160,
  checkpoint = 161,
  mariadb_gtid = 162,
  gtid_list = 163,
  start_encryption = 164,
  compressed_query = 165,
  compressed_insert_v1 = 166,
  compressed_update_v1 = 167,
  compressed_remove_v1 = 168,
};

struct EventHeader {
  static constexpr size_t length = 19;
  static constexpr uint16_t uses_temporary_table = 0x04;
  static constexpr uint16_t may_be_ignored = 0x80;

  uint32_t time = 0;
  EventType type{};
  uint32_t server = 0;
  uint32_t size = 0;  // With the header and the checksum.
  uint32_t end = 0;   // The low bits of its end's offset in its file, or 0.
  uint16_t flags = 0;

  static std::optional<EventHeader> of(std::string_view event) {
    if (event.size() < length) return std::nullopt;
    const auto word = [&](size_t at) { return static_cast<uint32_t>(little_endian({event.data() + at, 4})); };
    return EventHeader{word(0),  static_cast<EventType>(event[4]),     word(5), word(9),
                       word(13), static_cast<uint16_t>(word(15) >> 16)};
  }
};

// No server writes or sends a larger event.
inline constexpr size_t largest_event = size_t{1} << 30;

inline std::unexpected<Error> damaged_event(std::string_view what) {
  return fail("the binary log has " + std::string(what),
              "nothing was lost: if it happens again the log is damaged there, and `run --full` goes on from its end");
}

}  // namespace tidegate::mysql
