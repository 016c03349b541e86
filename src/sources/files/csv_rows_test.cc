#include "sources/files/csv_rows.h"

#include <random>

#include "base/testing.h"
#include "base/text.h"

namespace tidegate {
namespace {

using Rows = std::vector<Names>;

Rows rows_of(const std::string& text, const CsvSyntax& syntax = {}) {
  Block block = Block::of(text);
  CsvRows reader(syntax, block);
  Rows rows;
  while (reader.next()) {
    rows.emplace_back();
    for (const Cell& cell : reader.cells()) rows.back().emplace_back(cell.text);
  }
  if (reader.problem()) rows.push_back({reader.problem()->message});
  return rows;
}

TEST(CsvRows, quotes_and_escapes) {
  EXPECT_EQ(rows_of("5\" disk,\"a\"\"b\"\r\n\r\n,\n\"\"\n"), (Rows{{"5\" disk", "a\"b"}, {""}}));
  EXPECT_EQ(rows_of(R"("a\"b\\","c\n")", {.escape = '\\'}), (Rows{{R"(a"b\)", R"(c\n)"}}));
  EXPECT_EQ(rows_of("\"a,b", {.quote = std::nullopt}), (Rows{{"\"a", "b"}}));
}

TEST(CsvRows, broken_quotes_are_problems) {
  EXPECT_EQ(rows_of("1\n\"a\n2\n"), (Rows{{"1"}, {"a quote is never closed"}}));
  EXPECT_EQ(rows_of("\"a\"b,c\n"), (Rows{{"a field goes on after its closing quote"}}));
}

TEST(CsvRows, a_text_gives_the_same_rows_wherever_it_is_cut) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Rows rows(1 + random() % 5, Names(3, "x"));
    std::string text;
    for (Names& row : rows) {
      for (std::string& cell : row) {
        for (size_t more = random() % 5; more > 0; --more) cell += "a,\"\n\r "[random() % 6];
        const bool is_quoted = cell.find_first_of(",\r\n") != std::string::npos || random() % 2 == 0;
        text += is_quoted ? "\"" : "";
        for (const char c : cell) text.append(is_quoted && c == '"' ? 2 : 1, c);
        text += is_quoted ? "\"," : ",";
      }
      text.pop_back();
      text += random() % 2 == 0 ? "\n" : "\r\n";
    }
    for (size_t seen = 0; seen <= text.size(); ++seen) {
      const size_t cut = CsvSyntax().whole_rows(std::string_view(text).substr(0, seen));
      Rows found = rows_of(text.substr(0, cut));
      std::ranges::move(rows_of(text.substr(cut)), std::back_inserter(found));
      ASSERT_EQ(found, rows) << text << seen;
    }
    EXPECT_EQ(CsvSyntax().whole_rows(text), text.size());
  }
}

}  // namespace
}  // namespace tidegate
