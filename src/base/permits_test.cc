#include "base/permits.h"

#include <atomic>
#include <latch>
#include <thread>

#include "base/parallel.h"
#include "base/testing.h"

namespace tidegate {
namespace {

TEST(Permits, admit_so_many_at_once_and_no_more) {
  Permits permits(3);
  std::latch full(3);
  std::atomic<int> entered = 0;
  std::atomic<int> inside = 0;
  must(parallel_for(200, 8, [&](size_t i) -> Result<void> {
    Permit permit(permits);
    permit.take();
    permit.take();
    EXPECT_LE(++inside, 3);
    if (++entered <= 3) full.arrive_and_wait();
    std::this_thread::yield();
    --inside;
    if (i % 2 == 0) permit.give_back();
    return {};
  }));
}

}  // namespace
}  // namespace tidegate
