#include "sources/mysql/gtid_set.h"

#include <random>
#include <set>

#include "base/testing.h"

namespace tidegate::mysql {
namespace {

TEST(GtidSet, reads_what_the_servers_write) {
  EXPECT_EQ(GtidSet::parse("AA:1-3:5:Tag:2,\nbb:7,aa:4")->text(), "aa:1-5,aa:tag:2,bb:7");
  EXPECT_EQ(GtidSet::parse("[0-2-9,0-1-5,7-1-3]")->text(), "0-2-9,7-1-3");
  for (const char* wrong : {"aa:", "aa:3-1", "aa:1-x", "0-1", "0-1-x"}) EXPECT_FALSE(GtidSet::parse(wrong)) << wrong;
}

TEST(GtidSet, holds_what_a_plain_set_does) {
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    GtidSet gtids;
    std::set<uint64_t> model;
    for (int step = 0; step < 20; ++step) {
      const uint64_t first = random() % 90 + 1;
      const uint64_t last = first + random() % 8;
      const GtidSet range = *GtidSet::parse("aa:" + std::to_string(first) + "-" + std::to_string(last));
      const size_t before = model.size();
      for (uint64_t number = first; number <= last; ++number) model.insert(number);
      ASSERT_EQ(gtids.contains(range), model.size() == before);
      gtids.add(range);
    }
    const GtidSet again = *GtidSet::parse(gtids.text());
    for (uint64_t number = 0; number < 100; ++number)
      ASSERT_EQ(again.contains(Gtid{"aa", number}), model.contains(number));
  }
}

}  // namespace
}  // namespace tidegate::mysql
