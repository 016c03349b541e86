#include "base/time.h"

#include <random>

#include "base/testing.h"
#include "base/zone.h"

namespace tidegate {
namespace {

Micros at(std::string_view text) { return parse_timestamp(text).value().time; }

TEST(Time, spellings_of_one_instant_agree) {
  for (const char* text :
       {"2025-01-05T08:00:00Z", "2025-01-05 08:00", "2025-01-05 10:00:00+02", "2025-01-05T13:45+0545",
        "2025-01-04 23:59:30.000000000-08:00:30", "2025-01-05 08:00:00 UTC"}) {
    EXPECT_EQ(at(text), 1'736'064'000 * one_second) << text;
  }
  EXPECT_EQ(day_of(at("0044-03-15 BC")), -735'160);
  EXPECT_FALSE(parse_timestamp("2025-01-05 08:00:00.0000001").value().exact);
}

TEST(Time, what_is_no_time_is_not_guessed_at) {
  for (const char* text : {"", "2025", "25-01-05", "01/05/2025", "2025-02-29", "2025-13-01", "2025-01-05 24:00",
                           "2025-01-05 10", "2025-01-05 10:00:60", "2025-01-05 10:00:00.", "2025-01-05 10:00 PM",
                           "2025-01-05+02", "2025-01-05 10:00+2", "9999999-01-01"}) {
    EXPECT_FALSE(parse_timestamp(text)) << text;
  }
}

TEST(Time, the_usual_form_is_read_as_any_other_whatever_one_byte_is) {
  for (const std::string usual : {"2024-02-29 23:59:59", "1900-02-28T00:00:00", "9999-12-31 19:09:09"}) {
    for (size_t place = 0; place < usual.size(); ++place) {
      for (int byte = 0; byte < 256; ++byte) {
        std::string text = usual;
        text[place] = static_cast<char>(byte);
        const auto quick = parse_timestamp(text);
        const auto slow = parse_timestamp(text.append(".0"));
        if (quick && quick->has_offset) continue;  // No fraction may follow that.
        ASSERT_EQ(quick.has_value(), slow.has_value()) << text;
        ASSERT_EQ(quick.value_or(ParsedTime()).time, slow.value_or(ParsedTime()).time) << text;
      }
    }
  }
}

TEST(Time, printing_then_parsing_gives_the_same_time) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) {
    const Micros time = std::uniform_int_distribution<Micros>(earliest_time, 20 * latest_time)(random);
    ASSERT_EQ(at(format_instant(time)), time);
  }
  EXPECT_EQ(format_timestamp(-1), "1969-12-31T23:59:59.999999");
  EXPECT_EQ(format_timestamp(earliest_time), "0001-01-01T00:00:00");
  EXPECT_EQ(format_timestamp(latest_time), "9999-12-31T23:59:59.999999");
}

TEST(Time, durations_need_a_unit_and_have_a_limit) {
  EXPECT_EQ(parse_duration("1h30m"), 90 * one_minute);
  EXPECT_EQ(parse_duration("5 ms"), 5000);
  EXPECT_EQ(parse_duration("0s"), 0);
  for (const char* text : {"", "5", "m", "-5m", "1.5h", "5 months", "999999999999d"})
    EXPECT_FALSE(parse_duration(text)) << text;
}

TEST(Zone, finds_where_clocks_went_back_even_if_they_have_gone_forward_since) {
  EXPECT_EQ(clocks_went_back_to("Europe/Berlin", at("2025-01-01"), at("2026-06-01")), at("2025-10-26 02:00"));
  EXPECT_EQ(clocks_went_back_to("Europe/Berlin", at("2025-01-01"), at("2025-10-26 00:59")), std::nullopt);
  EXPECT_EQ(clocks_went_back_to("Asia/Tokyo", at("2025-01-01"), at("2026-06-01")), std::nullopt);
}

}  // namespace
}  // namespace tidegate
