#include "sources/values/json_tape.h"

#include "base/testing.h"

namespace tidegate {
namespace {

using testing::HasSubstr;

TEST(JsonTape, keeps_numbers_as_they_were_written) {
  JsonTape tape;
  const JsonValue* value =
      must(tape.parse(R"({"\u0061": [1.10 , -0, 1E400, NaN, -Infinity], "b": {"c": "\"\u00e9"}})"));
  EXPECT_EQ(value->json(), R"({"a":[1.10,-0,1E400,NaN,-Infinity],"b":{"c":"\"é"}})");
}

TEST(JsonTape, a_string_is_the_same_with_or_without_an_escape_elsewhere) {
  JsonTape tape;
  for (const std::string last : {R"("")", R"("\n")"})
    EXPECT_EQ(must(tape.parse("[ \" é \"\t,\"\"\r\n, " + last + " ]"))->json(), R"([" é ","",)" + last + "]");
}

TEST(JsonTape, knows_the_value_of_a_small_number_and_of_nothing_else) {
  JsonTape tape;
  const auto small = [&](const std::string& text) { return (*must(tape.parse("[" + text + ",7]"))->begin()).small; };
  for (int64_t number = 0; number < 100'000'000; number += 1 + number / 97)
    ASSERT_EQ(small(std::to_string(number)), number);
  EXPECT_EQ(small("99999999 "), 99'999'999);
  for (const char* text : {"100000000", "-1", "-0", "1.0", "1e3", "NaN", "true", "null", R"("1")", "[1]"})
    EXPECT_EQ(small(text), -1) << text;
  for (const char* text : {"[00]", "[1/]", "[1;]", "[12a]"}) EXPECT_FALSE(tape.parse(text)) << text;
}

TEST(JsonTape, names_differ_in_any_one_byte) {
  for (std::string name; name.size() < 40; name += 'a') {
    EXPECT_TRUE(is_same_name(name, std::string(name)));
    EXPECT_FALSE(is_same_name(name, name + 'a'));
    for (size_t at = 0; at < name.size(); ++at) EXPECT_FALSE(is_same_name(name, std::string(name).replace(at, 1, "b")));
  }
}

TEST(JsonTape, refuses_what_is_not_json) {
  JsonTape tape;
  for (const char* text : {"",          "{",          "[01]",         "[1.]",           "[nul]",     "[truex]",
                           "[1,]",      "[1 2]",      R"({"a"})",     R"({"a":1,})",    "{}{}",      "[1}",
                           R"(["\x"])", R"(["a":1])", R"([["a":1]])", R"({"a":"b":1})", R"(["a"b])", R"(["a" "b"])",
                           R"(["a])",   "[\"\t\"]",   "[\"\xE9\"]"})
    EXPECT_FALSE(tape.parse(text)) << text;
}

TEST(JsonTape, nesting_has_a_limit) {
  JsonTape tape;
  const auto nested = [](size_t levels) { return std::string(levels, '[') + std::string(levels, ']'); };
  EXPECT_TRUE(tape.parse(nested(JsonTape::most_levels)));
  EXPECT_THAT(error_of(tape.parse(nested(JsonTape::most_levels + 1))), HasSubstr("nested deeper"));
}

TEST(JsonTape, says_when_it_has_mended_half_a_character) {
  JsonTape tape;
  EXPECT_EQ(must(tape.parse(R"(["a\ud83d"])"))->json(), "[\"a\uFFFD\"]");
  EXPECT_TRUE(tape.was_mended());
}

TEST(JsonTape, finds_the_first_byte_that_is_not_utf8) {
  std::string text;
  for (int i = 0; i < 100; ++i) {
    EXPECT_EQ(valid_utf8_length(std::string(text).append("\xE9").append(text)), text.size());
    text += i % 3 == 0 ? "a" : i % 3 == 1 ? "é" : "😀";
  }
}

}  // namespace
}  // namespace tidegate
