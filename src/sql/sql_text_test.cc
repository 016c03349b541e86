#include "sql/sql_text.h"

#include <gtest/gtest.h>

namespace tidegate {
namespace {

std::string tables(std::string_view sql) {
  Names all;
  for (const Names& name : tables_named(sql)) all.push_back(join(name, "."));
  return join(all, " ");
}

std::string files(std::string_view sql) {
  Names all;
  for (const SqlToken& file : files_named(sql)) all.push_back(file.value);
  return join(all, " ");
}

TEST(SqlText, FindsTablesWhereverTheyStand) {
  EXPECT_EQ(tables(R"(SELECT x, y FROM Shop."Or""ders" o, b LEFT JOIN c ON f(p, q) = [r, s], d WHERE z)"),
            R"(shop.or"ders b c d)");
  EXPECT_EQ(tables("FROM (a JOIN b USING (i, j)), (SELECT k, l FROM c), LATERAL (FROM d) GROUP BY m, n"), "a b c d");
  EXPECT_EQ(tables("PIVOT a ON x, y USING sum(z); FROM b PIVOT (sum(p) FOR q IN (r, s)), c"), "a b c");
  EXPECT_EQ(tables("SELECT (SELECT 1 FROM a), x FROM range(3) WITH ORDINALITY, b UNION SELECT y, z FROM c"), "a b c");
}

TEST(SqlText, TakesNothingElseForATable) {
  EXPECT_EQ(tables("SELECT extract(day FROM a), b IS DISTINCT FROM c, d, t.from, e -- FROM f\n/* /* */ FROM g */"), "");
  EXPECT_EQ(tables(R"(SELECT 'FROM a', E'\' FROM b', $x$ $$ FROM c $x$ FROM read_csv(d))"), "");
}

TEST(SqlText, ANameOfAWithHidesATableOnlyAfterItsBody) {
  EXPECT_EQ(tables("WITH a AS (FROM a), b(x) AS MATERIALIZED (FROM c), d AS (FROM b) FROM d, e"), "a c e");
  EXPECT_EQ(tables("WITH RECURSIVE a AS (SELECT 1 UNION FROM a) FROM a"), "");
  EXPECT_EQ(tables("FROM (WITH a AS (SELECT 1) FROM a), a"), "a");
}

TEST(SqlText, FindsTheStringsThatStartAFilesName) {
  EXPECT_EQ(files("SELECT 'x' FROM 'a', read_csv('b' || 'y', delim = 'z'), read_parquet(['c', 'd'], f = ['w'])"),
            "a b c d");
}

TEST(SqlText, SplitsStatements) {
  EXPECT_EQ(split_statements("a ';' -- ;\n b;; $$;$$ ; -- c"),
            (std::vector<std::string_view>{"a ';' -- ;\n b", "$$;$$"}));
}

}  // namespace
}  // namespace tidegate
