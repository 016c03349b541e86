#include "sources/mysql/row_decoder.h"

#include <random>

#include "base/testing.h"
#include "sources/mysql/testing.h"

namespace tidegate::mysql {
namespace {

struct Recorder final : Sink {
  std::string text;

  Result<void> upsert(const Batch& rows) override {
    EXPECT_TRUE(rows->ValidateFull().ok());
    for (const auto& column : rows->columns()) text += value_text(*column, 0) + "|";
    return {};
  }
  Result<void> remove(const Batch& /*keys*/) override { return fail("no row is removed"); }
  Result<void> keep(const Batch& /*keys*/) override { return fail("no row is kept"); }
  void keep_all() override {}
};

// -7, NULL, -1234.50, '2025-01-05 10:00:00.007', '01:02:03' and an ocean wave in UTF-16.
std::string sound_row() {
  return from_hex(
      "0008"
      "f9ffffff"
      "082d313233342e3530"
      "0be90701050a0000581b0000"
      "080000000000010203"
      "04d83cdf0a");
}

Result<std::string> decode(std::string_view packet) {
  RowQuery query{.naming = {"int"}};
  std::vector<ColumnType> types;
  Names definitions;
  for (const auto& [declared, type] :
       std::vector<std::pair<std::string, FieldType>>{{"int", FieldType::int32},
                                                      {"float", FieldType::float32},
                                                      {"decimal(12,2)", FieldType::decimal},
                                                      {"datetime(3)", FieldType::datetime},
                                                      {"time", FieldType::time},
                                                      {"text character set utf16", FieldType::blob}}) {
    query.columns.push_back({declared, types.emplace_back(ColumnType::parse(declared)).lake_type()});
    definitions.push_back(as_little_endian(static_cast<uint8_t>(type), 6));
  }
  Recorder recorder;
  RowDecoder decoder(query, types, recorder);
  TG_TRY(decoder.describe(definitions));
  TG_TRY(decoder.take(packet));
  TG_TRY(decoder.finish());
  return recorder.text;
}

TEST(RowDecoder, reads_a_row) {
  EXPECT_EQ(must(decode(sound_row())), "-7|NULL|-1234.50|2025-01-05T10:00:00.007000|01:02:03|🌊|");
}

TEST(RowDecoder, damaged_bytes_give_an_error_or_a_sound_batch) {
  const std::string sound = sound_row();
  for (size_t size = 0; size < sound.size(); ++size) EXPECT_FALSE(decode(sound.substr(0, size))) << size;
  std::mt19937 random(1);
  int errors = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string packet = sound;
    for (int i = 0; i <= round % 3; ++i) packet[random() % packet.size()] = static_cast<char>(random());
    errors += decode(packet) ? 0 : 1;
  }
  EXPECT_GT(errors, 1000);
}

}  // namespace
}  // namespace tidegate::mysql
