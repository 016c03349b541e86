#include "sources/postgres/log/stream_decoder.h"

#include <fmt/format.h>

#include <random>

#include "base/testing.h"
#include "base/time.h"
#include "sources/postgres/log/testing.h"

namespace tidegate::postgres {
namespace {

using namespace std::string_view_literals;

// Insert (7, 'a'); change its key to 8, with its value unsent; set that to NULL; delete it; truncate; commit.
std::vector<std::string_view> transaction() {
  return {begin_message,
          relation_message,
          "I\0\0\0\1N\0\2t\0\0\0\0017t\0\0\0\1a"sv,
          "U\0\0\0\1K\0\2t\0\0\0\0017nN\0\2t\0\0\0\0018u"sv,
          "U\0\0\0\1N\0\2t\0\0\0\0018n"sv,
          "D\0\0\0\1K\0\2t\0\0\0\0018n"sv,
          "T\0\0\0\2\0\0\0\0\2\0\0\0\1"sv,
          "C\0start...end.....time...."sv};
}

Result<std::string> value_of(const Type& type, std::string_view text) {
  const std::string insert = insert_message(text);
  const std::string line =
      TG_TRY(decode_messages(two_columns(type, true), {{begin_message, relation_message, insert}}));
  return line.substr(4, line.size() - 5);
}

TEST(StreamDecoder, gives_each_change_unless_the_table_has_its_transaction) {
  DecodedTable table = two_columns(arrow::utf8(), true);
  EXPECT_EQ(must(decode_messages(table, transaction())), "i 7 a\nr 7 NULL\nm 8 ?\nu 8 NULL\nr 8 NULL\ntruncate\n");
  table.from = 6;
  EXPECT_EQ(must(decode_messages(table, transaction())), "");
}

TEST(StreamDecoder, a_message_that_is_cut_short_or_runs_on_is_an_error) {
  for (size_t i = 0; i < transaction().size(); ++i) {
    const std::string longer = std::string(transaction()[i]) + "x";
    for (size_t size = 0; size <= longer.size(); ++size) {
      std::vector<std::string_view> messages = transaction();
      messages[i] = std::string_view(longer).substr(0, size);
      EXPECT_EQ(decode_messages(two_columns(arrow::utf8(), true), messages).has_value(), size == longer.size() - 1);
    }
  }
}

TEST(StreamDecoder, damaged_bytes_give_an_error_or_sound_batches) {
  std::mt19937 random(1);
  int errors = 0;
  for (int round = 0; round < 5000; ++round) {
    std::vector<std::string_view> messages = transaction();
    std::string_view& victim = messages[random() % messages.size()];
    std::string damaged(victim);
    damaged[random() % damaged.size()] =
        static_cast<char>(random() % 2 == 0 ? random() : "nutKONIUD\0\1"[random() % 11]);
    victim = damaged;
    if (random() % 4 == 0) std::swap(victim, messages[random() % messages.size()]);
    errors += decode_messages(two_columns(arrow::utf8(), round % 4 != 0), messages) ? 0 : 1;
  }
  EXPECT_GT(errors, 2500);
}

TEST(TextValues, random_values_come_back_as_they_were_written) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 2000; ++round) {
    const auto cents = static_cast<int64_t>(random() % 1'999'999'999) - 999'999'999;
    const std::string price =
        fmt::format("{}{}.{:02}", cents < 0 ? "-" : "", std::abs(cents) / 100, std::abs(cents) % 100);
    EXPECT_EQ(must(value_of(arrow::decimal128(9, 2), price)), price);
    const std::string date = format_date(static_cast<int64_t>(random() % 2'000'000'000));
    EXPECT_EQ(must(value_of(arrow::date32(), date)), date);
    const std::string bytes = "\\x" + to_hex(std::to_string(random()) + static_cast<char>(random()));
    EXPECT_EQ(must(value_of(arrow::binary(), bytes)), bytes);
  }
  EXPECT_EQ(must(value_of(list_of(arrow::utf8()), R"({a,NULL,"NULL","","b,\"\\"})")),
            R"(["a",null,"NULL","","b,\"\\"])");
  for (const char* text : {"{a,}", "{\"a}", "{\"a\"b}", "a", "{"})
    EXPECT_FALSE(value_of(list_of(arrow::utf8()), text)) << text;
  EXPECT_THAT(error_of(value_of(arrow::decimal128(9, 2), "12345678.90")), testing::HasSubstr("too many digits"));
}

TEST(TextValues, noise_gives_an_error_or_a_sound_value) {
  std::mt19937 random(3);
  int errors = 0;
  for (const Type& type : decoded_types()) {
    for (int round = 0; round < 500; ++round) {
      std::string text;
      for (size_t size = random() % 14; text.size() < size;) text += "0199-.:{}\",\\xet \xFF"[random() % 17];
      errors += value_of(type, text) ? 0 : 1;
    }
  }
  EXPECT_GT(errors, 5000);
}

}  // namespace
}  // namespace tidegate::postgres
