#include "lake/key_index.h"

#include <arrow/array/builder_primitive.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

namespace tidegate {
namespace {

KeyIndex::Columns column_of(const std::vector<int64_t>& values) {
  arrow::Int64Builder builder;
  EXPECT_TRUE(builder.AppendValues(values).ok());
  return {builder.Finish().ValueOrDie()->data()};
}

// A step of one is indexed by rank, and the largest by hash.
TEST(KeyIndex, FindsWhatAMapFindsHoweverFarApartTheKeysLie) {
  std::mt19937_64 random(7);  // NOLINT(bugprone-random-generator-seed)
  for (const int64_t step : {int64_t{1}, int64_t{97}, INT64_MAX / 6000}) {
    const auto draw = [&](size_t count, int64_t spread) {
      std::vector<int64_t> values(count);
      for (int64_t& value : values) value = (static_cast<int64_t>(random() % (2 * spread)) - spread) * step;
      return values;
    };
    const std::vector<int64_t> keys = draw(3000, 2000);
    const std::vector<int64_t> others = draw(9000, 5000);
    const KeyIndex index(column_of(keys));
    std::map<int64_t, uint32_t> first;
    for (uint32_t row = 0; row < keys.size(); ++row)
      ASSERT_EQ(index.first_like(row), first.try_emplace(keys[row], row).first->second);

    std::map<uint32_t, uint32_t> wanted;
    std::map<uint32_t, uint32_t> found;
    for (uint32_t position = 0; position < others.size(); ++position) {
      if (first.contains(others[position])) wanted[position] = first[others[position]];
    }
    for (const auto [position, row] : index.probe(column_of(others))) found[position] = row;
    EXPECT_EQ(found, wanted);
  }
}

}  // namespace
}  // namespace tidegate
