#include "sources/values/evidence.h"

#include <random>

#include "base/testing.h"
#include "base/text.h"
#include "sources/values/json_tape.h"

namespace tidegate {
namespace {

// Of the items of a JSON list.
Evidence seen(const std::string& items) {
  JsonTape tape;
  Evidence evidence;
  for (const JsonValue& value : *must(tape.parse("[" + items + "]"))) evidence.see(value, false);
  return evidence;
}

std::string type_of(const std::string& items) { return type_name(*seen(items).type()); }

TEST(Evidence, a_number_type_gives_back_every_digit) {
  EXPECT_EQ(type_of("1, null, -9223372036854775808"), "long");
  EXPECT_EQ(type_of("1, 0.1, 1e300, NaN"), "double");
  EXPECT_EQ(type_of("9223372036854775808"), "decimal(38,0)");
  EXPECT_EQ(type_of("9007199254740993, 0.5"), "decimal(38,1)");
  EXPECT_EQ(type_of("0.12345678901234567890123"), "decimal(38,23)");
  EXPECT_EQ(type_of("9007199254740993, NaN"), "string");
  EXPECT_EQ(type_of("1e400"), "string");
}

TEST(Evidence, times_with_and_without_an_offset_do_not_mix) {
  EXPECT_EQ(type_of(R"("2024-01-02", "2024-01-02 03:04:05")"), "timestamp");
  EXPECT_EQ(type_of(R"("2024-01-02T03:04:05+01:00")"), "timestamptz");
  EXPECT_EQ(type_of(R"("2024-01-02T03:04:05Z", "2024-01-02 03:04:05")"), "string");
}

TEST(Evidence, a_type_does_not_depend_on_how_values_are_spread_over_runs) {
  const Names values{"null", "1",     "0.25",   "9007199254740993", "1e30",
                     "NaN",  "true",  R"("x")", R"("2024-01-02")",  "[]",
                     "[1]",  "[0.5]", "{}",     R"({"a": 1})",      R"({"a": 0.5, "b": [true]})"};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    Names some;
    Evidence stored;
    for (size_t more = 1 + random() % 3; more > 0; --more) {
      stored.add(seen(some.emplace_back(values[random() % values.size()])));
      stored = must(Evidence::from_json(stored.to_json()));
    }
    ASSERT_EQ(type_name(*stored.type()), type_of(join(some, ","))) << join(some, ",");
  }
}

}  // namespace
}  // namespace tidegate
