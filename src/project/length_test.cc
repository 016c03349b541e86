#include "project/length.h"

#include <gtest/gtest.h>

namespace tidegate {
namespace {

TEST(Length, IsOursOrIso8601) {
  for (const char* text : {"1h30m", "PT1H30M", "pt90m", "PT5400S"}) {
    EXPECT_EQ(length_of(text), 90 * one_minute) << text;
  }
  EXPECT_EQ(length_of("P1W"), 7 * one_day);
  EXPECT_EQ(length_of("P1DT1M"), one_day + one_minute);
}

TEST(Length, MonthsAreNotTakenForMinutes) {
  for (const char* text : {"P1M", "P1MT1H", "6M", "P1Y", "P", "PT", "7", ""}) {
    EXPECT_FALSE(length_of(text)) << text;
  }
}

}  // namespace
}  // namespace tidegate
