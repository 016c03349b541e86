#include "sources/http/pages.h"

#include "base/testing.h"

namespace tidegate {
namespace {

TEST(NextLink, is_found_among_others_however_it_is_spelled) {
  EXPECT_EQ(next_link(R"(<a?x=1,2>; rel="prev", <b?rel=last>; title="t"; REL="first next")"), "b?rel=last");
  EXPECT_EQ(next_link("<a>;rel=next,<b>;rel=last"), "a");
  for (const char* header : {"", "<a", "<a>; rel", "<next>; rel=prev", R"(<a>; rel="next-archive")"})
    EXPECT_EQ(next_link(header), "") << header;
}

}  // namespace
}  // namespace tidegate
