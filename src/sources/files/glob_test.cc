#include "sources/files/glob.h"

#include "base/testing.h"

namespace tidegate {
namespace {

using testing::HasSubstr;

bool matches(std::string_view pattern, std::string_view path) { return must(Glob::parse(pattern)).matches(path); }

TEST(Glob, only_a_double_star_crosses_folders) {
  EXPECT_TRUE(matches("a/*.csv", "a/b.csv"));
  EXPECT_FALSE(matches("a/*.csv", "a/b/c.csv"));
  EXPECT_TRUE(matches("a/**/*.csv", "a/c.csv"));
  EXPECT_TRUE(matches("a/**/*.csv", "a/b/b/c.csv"));
  EXPECT_TRUE(matches("a/", "a/b/c"));
  EXPECT_FALSE(matches("a/", "ab/c"));
}

TEST(Glob, choices_ranges_and_case) {
  EXPECT_TRUE(matches("{a,b/{c,d}}/[0-9]?.csv", "b/d/1x.CSV"));
  EXPECT_FALSE(matches("{a,b/{c,d}}/[0-9]?.csv", "b/1x.csv"));
  EXPECT_FALSE(matches("orders*.csv", "Orders1.csv"));
}

TEST(Glob, wildcards_skip_hidden_names) {
  EXPECT_FALSE(matches("**/*.csv", ".a.csv"));
  EXPECT_FALSE(matches("**/*.csv", "a/.part/b.csv"));
  EXPECT_TRUE(matches(".part/*.csv", ".part/b.csv"));
}

TEST(Glob, an_escaped_name_matches_itself_alone) {
  const std::string name = R"(a[1]{b,c}*?\.csv)";
  EXPECT_TRUE(matches(Glob::escape(name), name));
  EXPECT_FALSE(matches(Glob::escape("a*.csv"), "ab.csv"));
}

TEST(Glob, knows_where_to_list) {
  const Glob glob = must(Glob::parse("./a/b/{c,d/e}/*.csv"));
  EXPECT_EQ(glob.folder(), "a/b");
  EXPECT_EQ(glob.depth(), 3);
}

TEST(Glob, refuses_what_leaves_the_source_or_explodes) {
  EXPECT_THAT(error_of(Glob::parse("a/{b,..}/c")), HasSubstr("leads out"));
  EXPECT_THAT(error_of(Glob::parse("/etc/*")), HasSubstr("does not start"));
  EXPECT_THAT(error_of(Glob::parse("{a")), HasSubstr("no }"));
  std::string doubling;
  for (int i = 0; i < 60; ++i) doubling += "{a,b}";
  EXPECT_THAT(error_of(Glob::parse(doubling)), HasSubstr("1,000"));
}

}  // namespace
}  // namespace tidegate
