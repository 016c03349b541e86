#include "sources/files/spelling.h"

#include "base/testing.h"

namespace tidegate {
namespace {

// "text" if it is no value.
std::string read(std::string_view cell, Spelling spelling = {}) {
  std::string scratch;
  const Reading reading = read_cell(cell, spelling, false, scratch);
  return std::string(reading.kind == Evidence::text ? "text" : reading.text);
}

TEST(Spelling, numbers_in_groups) {
  for (const char* cell : {"1234567.5", "1,234,567.5", "12,34,567.5", "1'234'567.5", "1 234 567.5", " 1234567.5 "})
    EXPECT_EQ(read(cell), "1234567.5") << cell;
  for (const char* cell : {"-1234,5", "-1.234,5", "\u22121\u202F234,5"})
    EXPECT_EQ(read(cell, {','}), "-1234.5") << cell;
}

TEST(Spelling, codes_are_not_numbers) {
  for (const char* cell : {"007", "+4930", "12E3", "1,23", "1,2345", "555 123", "0,123", "1.", "-", "0x1F", "1.2.24",
                           "12345678901234567890123"})
    EXPECT_EQ(read(cell), "text") << cell;
}

TEST(Spelling, dates) {
  for (const char* cell : {"31/03/2024", "31.3.2024", "2024/3/31", "31 March 2024", "Mar 31, 2024", "31-MAR-24"})
    EXPECT_EQ(read(cell), "2024-03-31") << cell;
  EXPECT_EQ(read("3/4/2024", {.order = DateOrder::mdy}), "2024-03-04");
  EXPECT_EQ(read("3.4.2024", {.order = DateOrder::mdy}), "2024-04-03");
  for (const char* cell : {"31/02/2024", "3/31/2024", "1/2-2024", "March 2024"}) EXPECT_EQ(read(cell), "text") << cell;
}

TEST(Spelling, twelve_oclock) {
  EXPECT_EQ(read("1/2/2024 12:05 AM"), "2024-02-01T00:05");
  EXPECT_EQ(read("1/2/2024 12:05:09 pm"), "2024-02-01T12:05:09");
  EXPECT_EQ(read("1/2/2024 13:05 PM"), "text");
}

}  // namespace
}  // namespace tidegate
