#pragma once

// Shared by the unit tests and the fuzz target.

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include <cstdlib>

#include "base/text.h"
#include "base/value_text.h"
#include "sources/mysql/log_decoder.h"

namespace tidegate::mysql {

struct Event {
  EventType type;
  std::string body;
};

// With no checksum.
inline std::string bytes_of(const Event& event) {
  return as_little_endian(0, 4) + static_cast<char>(event.type) + as_little_endian(1, 4) +
         as_little_endian(EventHeader::length + event.body.size(), 4) + as_little_endian(0, 6) + event.body;
}

inline Event query_event(std::string_view sql) {
  return {EventType::query, std::string(8, '\0') + '\4' + std::string(4, '\0') + "shop" + '\0' + std::string(sql)};
}

inline FollowedTable sample_table() {
  FollowedTable table{.name = {"shop", "t"}, .key = {"id"}};
  for (const std::string_view column :
       {"id int", "u tinyint unsigned", "d decimal(12,2)", "w decimal(50,20)", "f float", "b bit(10)", "y year",
        "a date", "c datetime(3)", "s timestamp(6)", "m time(2)", "v varchar(9) character set utf8mb4", "k binary(3)",
        "e enum('x','y') character set utf8mb4", "z set('p','q') character set utf8mb4", "j json"}) {
    const std::string name(column.substr(0, column.find(' ')));
    table.columns.push_back({name, ColumnType::parse(column.substr(name.size() + 1))});
    table.outputs.push_back({name, table.columns.back().type.lake_type()});
  }
  return table;
}

// What MySQL 9.6 has logged of that table, with binlog_row_metadata = FULL, for
//   INSERT INTO t VALUES (-7, 200, -1234.5, 1.25, 0.1, 513, 2025, '2025-01-05', '2025-01-05 10:00:00.007',
//     '2025-01-05 10:00:00.000001', '01:02:03.45', 'é', x'AB', 'y', 'p,q',
//     JSON_OBJECT('a', JSON_ARRAY(1, 70000, 1e300, 1.50, NULL, DATE '2025-01-05'), 'b', 'text'));
//   SET binlog_transaction_compression = ON, gtid_next = 'AUTOMATIC:batch';
//   UPDATE t SET id = 8;
inline std::vector<Event> sample_events() {
  return {
      {EventType::gtid,
       from_hex("00836e76e1007a11f2af7002fc00000001090000000000000002000000000000000001000000000000007ced76b97763"
                "06fc0d02e8610100")},
      query_event("BEGIN"),
      {EventType::table_map,
       from_hex("75000000000001000473686f7000017400100301f6f604100d0a1211130ffefefef5130c0232140402010306022400fe"
                "03f701f80104feff0101440302e03f0421026964017501640177016601620179016101630173016d0176016b0165017a"
                "016a0a01e005050201700171060502017801790801000c02ffff")},
      {EventType::insert,
       from_hex("7500000000001100020010ffff0000f9ffffffc87ffffffb2dcd80000000000000000000000000010ee6b28000000000"
                "00cdcccc3d02017d25d20f99b58aa0000046677a58200000018010832d02c3a901ab02034c0000000002004b00120001"
                "00130001000214000c46006162060032000501000716000b1a000f22000400000f2800701101009c7500883ce4377ef6"
                "04030281320a0800000000008ab5190474657874")},
      {EventType::commit, from_hex("2000000000000000")},
      {EventType::tagged_gtid,
       from_hex("0270000000020d02dcec850300f422c903bd02e004f103000000020404060a626174636808040a080c7fe1fb76b97763"
                "06107d0712430f0b")},
      {EventType::payload,
       from_hex("0201000303fc48020103fc6b010028b52ffd6048010d0b00d693493f10052b1d001820205775812800aa515105605d14"
                "82b5f803a8192646fb7f03526c41c9ff4ab8008483dedf3e0e1ad053cf43db47981601d95af3846c22530a3a0037003b"
                "006580f33cc73224f21490f4f73b48da3cf53d334c093be54a1d1a19a90bc74c4464ae2202fba8cb9481624a67d21d61"
                "537fdcf1caf61776ca9502b5d3bea178f2d8370c7df790dcf6d7614779c965ff38ebb5b70ef294bb3ebb6b6419a8856f"
                "418cbf9ef4032e003cfdb022f8a523d48202b7c81b5e0e70693e63b32617f2769be4610b51d93adc2e66c48150f956f0"
                "78bd1a0006bff54c056a65b9a9b512b06bad95f43af4d542ad0bf23b01b66ddbc10aa46dd25e2645d8e1dcf1a05a16a4"
                "bf95891c8a17cf64fc50cc12a34ddd303ae1e383013f34ca628b6515c8a3f55d3a1800801082a7363087c6509831ef05"
                "36c8a5eca3398407b06688060481190b312b262503048c23ac670408cb2a582e224b3c701f1879005e")},
  };
}

// Writes down each change as its kind's number and its values.
class ChangeRecorder final : public ChangeSink {
 public:
  Names changes;

  Result<void> take(Changes taken) override {
    if (!taken.rows->ValidateFull().ok()) std::abort();
    for (int64_t row = 0; row < taken.rows->num_rows(); ++row) {
      std::string& text = changes.emplace_back(std::to_string(static_cast<int>(taken.kinds.at(row))));
      for (const auto& column : taken.rows->columns()) text += "|" + value_text(*column, row);
    }
    return {};
  }

  Result<void> truncate() override {
    changes.emplace_back("truncate");
    return {};
  }
};

// The changes to the sample table, and last the GTIDs of its position.
inline Result<Names> decode_events(const std::vector<Event>& events) {
  static const FollowedTable table = sample_table();
  LogPosition position{.point = {"log.000001"}, .gtids = GtidSet()};
  for (const FollowedTable::Column& column : table.columns) position.columns.push_back(column.name);
  ChangeRecorder recorder;
  Follower follower(table, position, recorder);
  LogDecoder decoder(position.point, false, {&follower});
  for (const Event& event : events) TG_TRY(decoder.take(bytes_of(event)));
  decoder.end_transaction();
  const TableRead read = TG_TRY(follower.finish({.point = {"log.000002"}, .gtids = decoder.gtids()}, true));
  recorder.changes.push_back(read.position.value("gtids", ""));
  return recorder.changes;
}

}  // namespace tidegate::mysql
