#include "base/text.h"

#include "base/decimal.h"
#include "base/json.h"
#include "base/testing.h"

namespace tidegate {
namespace {

TEST(Text, only_well_formed_utf8_passes) {
  EXPECT_TRUE(is_utf8("aé日🌊\xF4\x8F\xBF\xBF"));
  for (const char* bytes : {"\x80", "\xC3", "\xC0\xAF", "\xE0\x80\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xFF"}) {
    EXPECT_FALSE(is_utf8(bytes)) << printable(bytes);
  }
}

TEST(Text, nothing_printable_can_steer_a_terminal) {
  EXPECT_EQ(printable("é\x1b[2J\n\xC2\x9B\xE9"), "é\\x1b[2J\\n\\xc2\\x9b\\xe9");
}

TEST(Text, json_is_refused_beyond_its_depth_which_text_does_not_add_to) {
  const auto nested = [](size_t depth, const std::string& value) {
    return parse_json(std::string(depth, '[') + value + std::string(depth, ']')).has_value();
  };
  EXPECT_TRUE(nested(200, R"("\"[[{")"));
  EXPECT_FALSE(nested(200, R"("\\",[])"));
  EXPECT_FALSE(nested(201, "1"));
}

TEST(Text, only_a_near_name_is_suggested) {
  const Names known{"updated_at", "created_at", "id"};
  EXPECT_EQ(suggest("UpdateAt", known, "none"), "did you mean \"updated_at\"?");
  EXPECT_EQ(suggest("xy", known, "none"), "none");
}

TEST(Text, sizes_and_counts_read_well) {
  EXPECT_EQ(counted(1, "row") + ", " + counted(-1'234'567, "row"), "1 row, -1,234,567 rows");
  EXPECT_EQ(format_bytes(999) + ", " + format_bytes(999'999) + ", " + format_bytes(INT64_MAX), "999 B, 1.0 MB, 9.2 EB");
}

TEST(ExactNumber, is_scaled_exactly_or_not_at_all) {
  const auto unscaled = [](const char* text, int precision, int scale) -> std::optional<int64_t> {
    return ExactNumber::parse(text).value().unscaled(precision, scale);
  };
  EXPECT_EQ(unscaled("-012.3400", 4, 2), -1234);
  EXPECT_EQ(unscaled("1.5e+2", 3, 0), 150);
  EXPECT_EQ(unscaled("-0e99", 1, 0), 0);
  EXPECT_EQ(unscaled("12.345", 9, 2), std::nullopt);
  EXPECT_EQ(unscaled("100", 4, 2), std::nullopt);
  EXPECT_EQ(unscaled("1e2000000000", 38, 0), std::nullopt);
  for (const char* text : {"", "-", ".", "1.2.3", "1e", "1,5", " 1", "0x10", "1e+-2"})
    EXPECT_FALSE(ExactNumber::parse(text)) << text;
}

}  // namespace
}  // namespace tidegate
