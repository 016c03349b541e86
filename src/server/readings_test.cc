#include "server/readings.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

namespace tidegate::web {
namespace {

class SlowReadings : public testing::Test {
 protected:
  // How often it had been read.
  int get(const Readings::Wanted& wanted) {
    return **readings_.get<int>(wanted, [this]() -> Result<int> {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      return ++reads_;
    });
  }

 private:
  std::atomic<int> reads_ = 0;
  Readings readings_;
};

TEST_F(SlowReadings, are_given_again_until_their_stamp_changes_or_a_fresh_one_is_wanted) {
  EXPECT_EQ(get({"a", "first"}), 1);
  EXPECT_EQ(get({"a", "first"}), 1);
  EXPECT_EQ(get({"a", "second"}), 2);
  EXPECT_EQ(get({"a", "second", true}), 3);
  EXPECT_EQ(get({"b", "second"}), 4);
}

TEST_F(SlowReadings, are_made_once_for_all_who_ask_at_once) {
  std::vector<std::jthread> askers(8);
  for (std::jthread& asker : askers) asker = std::jthread([this] { EXPECT_EQ(get({"a"}), 1); });
}

}  // namespace
}  // namespace tidegate::web
