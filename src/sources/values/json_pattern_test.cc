#include "sources/values/json_pattern.h"

#include <array>
#include <random>
#include <span>

#include "base/testing.h"

namespace tidegate {
namespace {

using Fields = std::vector<std::tuple<JsonValue::Kind, uint32_t, std::string, std::string, int64_t>>;

Fields fields_of(const JsonValue& root) {
  Fields all;
  for (const JsonValue& value : std::span(&root, root.size))
    all.emplace_back(value.kind, value.size, value.key, value.text, value.small);
  return all;
}

// What follows the text would complete one that is cut short.
const JsonValue* match(JsonPattern& pattern, std::string& padded, const std::string& text, const std::string& rest) {
  padded = text + rest + std::string(JsonTape::padding, '"');
  return pattern.match(std::string_view(padded).substr(0, text.size()));
}

void teach(JsonPattern& pattern, const std::string& text) {
  JsonTape tape;
  std::string padded;
  while (match(pattern, padded, text, "") == nullptr) {
    const std::string_view line = std::string_view(padded).substr(0, text.size());
    pattern.learn(line, *must(tape.parse_padded(line)));
  }
}

TEST(JsonPattern, gives_what_the_parser_gives_or_nothing) {
  const std::array<std::string, 3> forms{R"({"type":"RECORD","record":{"id":@,"":@,"a_name_of_some_length":@}})",
                                         R"( {"é": @, "l": [@, {}, [@]], "o": {"x": @ } } )", "[@,@]"};
  const std::vector<std::string> values{"0",
                                        "12345678",
                                        "123456789",
                                        "-1.50e3",
                                        "NaN",
                                        "true",
                                        "false",
                                        "null",
                                        R"("")",
                                        R"("a,}]")",
                                        R"("é😀")",
                                        R"("1")",
                                        R"("123456789 bytes and more")"};
  const std::string damage = std::string("\"\\{}[],: \t\n0-.ex\x7F\x80\xC3\xFF\x1F") + '\0';
  std::mt19937 random(7);
  const auto fill = [&](std::string text) {
    for (size_t at = 0; (at = text.find('@')) != std::string::npos;)
      text.replace(at, 1, values[random() % values.size()]);
    return text;
  };
  std::string padded;
  int damaged_matches = 0;
  for (int round = 0; round < 6000; ++round) {
    const std::string& form = forms[round % forms.size()];
    JsonPattern pattern;
    teach(pattern, fill(form));
    const std::string whole = fill(form);
    std::string text = whole;
    const size_t at = random() % text.size();
    const auto harm = random() % 5;
    if (harm == 1) text.erase(at, 1);
    if (harm == 2) text.insert(at, 1, damage[random() % damage.size()]);
    if (harm == 3) text[at] = damage[random() % damage.size()];
    if (harm == 4) text.resize(at);
    const JsonValue* matched = match(pattern, padded, text, harm == 4 ? whole.substr(at) : "");
    ASSERT_TRUE(matched != nullptr || harm != 0) << text;
    if (matched == nullptr) continue;
    JsonTape fresh;
    const Result<const JsonValue*> parsed = fresh.parse(text);
    ASSERT_TRUE(parsed) << text;
    ASSERT_EQ(fields_of(*matched), fields_of(**parsed)) << text;
    damaged_matches += text != whole ? 1 : 0;
  }
  EXPECT_GT(damaged_matches, 100);
}

TEST(JsonPattern, outlasts_one_other_text_and_follows_a_lasting_change) {
  JsonPattern pattern;
  std::string padded;
  teach(pattern, R"({"a":1})");
  EXPECT_EQ(match(pattern, padded, R"({"b":1})", ""), nullptr);
  EXPECT_NE(match(pattern, padded, R"({"a":2})", ""), nullptr);
  teach(pattern, R"({"b":1})");
  EXPECT_EQ(match(pattern, padded, R"({"a":2})", ""), nullptr);
}

}  // namespace
}  // namespace tidegate
