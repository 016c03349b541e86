#include <random>

#include "base/testing.h"
#include "sources/mysql/binary_json.h"
#include "sources/mysql/compression.h"
#include "sources/mysql/testing.h"

namespace tidegate::mysql {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr size_t rows_event = 3;
constexpr size_t commit_event = 4;

std::vector<Event> one_insert() {
  std::vector<Event> events = sample_events();
  events.resize(commit_event + 1);
  return events;
}

TEST(LogDecoder, reads_rows_compressed_transactions_and_tagged_ids) {
  const std::string values =
      R"(|200|-1234.50|1.25000000000000000000|0.1|513|2025|2025-01-05|2025-01-05T10:00:00.007000|)"
      R"(2025-01-05T10:00:00.000001Z|01:02:03.450000|é|\xab0000|y|p,q|)"
      R"({"a": [1, 70000, 1e300, 1.50, null, "2025-01-05"], "b": "text"})";
  const std::string server = "836e76e1-007a-11f2-af70-02fc00000001";
  EXPECT_THAT(must(decode_events(sample_events())), ElementsAre("0|-7" + values, StartsWith("2|-7|NULL|"),
                                                                "3|8" + values, server + ":9," + server + ":batch:1"));
}

TEST(LogDecoder, damaged_bytes_give_an_error_or_sound_batches) {
  const std::vector<Event> sound = sample_events();
  std::mt19937 random(1);
  int errors = 0;
  for (int round = 0; round < 4000; ++round) {
    std::vector<Event> events = sound;
    Event& event = events[random() % events.size()];
    for (int i = 0; i <= round % 3; ++i) event.body[random() % event.body.size()] = static_cast<char>(random());
    if (round % 7 == 0) event.body.resize(random() % event.body.size());
    if (round % 11 == 0) event.type = static_cast<EventType>(random() % 45 + (round % 2 == 0 ? 0 : 140));
    errors += decode_events(events) ? 0 : 1;
  }
  EXPECT_GT(errors, 1000);
}

TEST(LogDecoder, a_row_or_a_compressed_transaction_that_is_cut_short_is_an_error) {
  const std::vector<Event> sound = sample_events();
  constexpr size_t rows_header = 13;
  for (const size_t index : {rows_event, sound.size() - 1}) {
    for (size_t size = rows_header + 1; size < sound[index].body.size(); ++size) {
      std::vector<Event> events = sound;
      events[index].body.resize(size);
      ASSERT_THAT(error_of(decode_events(events)), HasSubstr("the binary log has")) << size;
    }
  }
}

TEST(LogDecoder, rows_that_were_never_committed_have_the_table_copied_again) {
  for (const std::vector<Event>& ending : std::vector<std::vector<Event>>{
           {}, {query_event("ROLLBACK")}, {query_event("ROLLBACK TO `unseen`"), query_event("COMMIT")}}) {
    std::vector<Event> events = one_insert();
    events.pop_back();
    events.insert(events.end(), ending.begin(), ending.end());
    EXPECT_EQ(decode_events(events).error().kind, ErrorKind::unlogged);
  }
  std::vector<Event> events = one_insert();
  events.insert(events.begin() + commit_event, {query_event("SAVEPOINT `s`"), query_event("ROLLBACK TO `S`")});
  EXPECT_THAT(must(decode_events(events)), ElementsAre(StartsWith("0|-7"), testing::_));
}

TEST(LogDecoder, never_passes_an_incident_or_an_event_that_it_does_not_know) {
  EXPECT_EQ(decode_events({{EventType::incident, ""}}).error().kind, ErrorKind::unlogged);
  EXPECT_THAT(error_of(decode_events({{static_cast<EventType>(99), ""}})), HasSubstr("not known (99)"));
}

// A small array of `count` values that are all `inner`, itself a small array.
std::string array_around(const std::string& inner, size_t count) {
  const size_t header = 4 + 3 * count;
  std::string bytes = as_little_endian(count, 2) + as_little_endian(header + inner.size(), 2);
  for (size_t i = 0; i < count; ++i) bytes += '\2' + as_little_endian(header, 2);
  return bytes + inner;
}

TEST(BinaryJson, refuses_endless_depth_and_endless_repetition) {
  const auto nested = [](int depth, size_t count) {
    std::string bytes = array_around("", 0);
    for (int i = 0; i < depth; ++i) bytes = array_around(bytes, count);
    return '\2' + bytes;
  };
  std::string text;
  EXPECT_TRUE(json_text(nested(2, 2), text));
  EXPECT_EQ(text, "[[[], []], [[], []]]");
  EXPECT_FALSE(json_text(nested(5000, 1), text));
  EXPECT_FALSE(json_text(nested(60, 2), text));
  EXPECT_LT(text.size(), 20'000U);
  EXPECT_FALSE(json_text(from_hex("0201000700020000"), text));  // It holds itself.
}

TEST(Compression, takes_no_size_on_trust) {
  const std::string stream = from_hex("789c4b4c4a0600024d0127");
  std::string plain;
  EXPECT_TRUE(inflate_mariadb(from_hex("8103") + stream, plain));
  EXPECT_EQ(plain, "abc");
  for (const char* header : {"8102", "8104", "8420000000", "84ffffffff", "0103"}) {
    EXPECT_FALSE(inflate_mariadb(from_hex(header) + stream, plain)) << header;
    EXPECT_LT(plain.capacity(), size_t{1} << 20);
  }
}

}  // namespace
}  // namespace tidegate::mysql
