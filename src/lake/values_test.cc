#include "lake/values.h"

#include <arrow/array.h>

#include <random>

#include "base/testing.h"

namespace tidegate {
namespace {

Bounds between(int64_t lower, int64_t upper) {
  const auto bytes = [](int64_t value) { return std::string(std::bit_cast<std::array<char, 8>>(value).data(), 8); };
  return {.lower = bytes(lower), .upper = bytes(upper)};
}

TEST(ValueSet, a_large_one_meets_each_of_its_values_and_still_misses_a_gap) {
  std::mt19937_64 random(1);
  for (const int64_t reach : {int64_t{100'000}, int64_t{1} << 40, INT64_MAX}) {
    std::vector<int64_t> values{reach, -reach - 1};
    while (values.size() < 60'000) {
      values.push_back((reach - static_cast<int64_t>(random() % (reach / 2))) * (values.size() % 2 == 0 ? 1 : -1));
    }
    const arrow::Int64Array column(std::ssize(values), arrow::Buffer::Wrap(values));
    const ValueSet set(*column.data());
    for (const int64_t value : values) ASSERT_TRUE(set.may_meet(between(value, value))) << value;
    EXPECT_FALSE(set.may_meet(between(-reach / 4, reach / 4)));
  }
}

}  // namespace
}  // namespace tidegate
