#include "project/template.h"

#include <gmock/gmock.h>

#include <random>

#include "base/testing.h"
#include "sql/sql_text.h"

namespace tidegate {
namespace {

using testing::HasSubstr;

Result<Template::Rendered> render(const std::string& text, const Json& partition = {{"v", "a"}}) {
  const Variables variables = must(Variables::from_dotenv("TG_NAME=o'k"));
  return TG_TRY(Template::parse(text, {"m.sql"}, variables, {{"environment", "prod"}}))
      .render_sql({.partition = partition, .incremental = true});
}

std::string sql(const std::string& text, const Json& value = "a") { return must(render(text, {{"v", value}})).text; }

TEST(Template, HasGosActions) {
  EXPECT_EQ(sql("a {{- if dev }} b {{ else if and incremental (not dev) -}} c {{- else }} d {{ end }}{{/* e */}}"),
            "ac");
  EXPECT_EQ(sql("{{ range $i, $x := .split.v }}{{ if $i }},{{ end }}'{{ $x | upper }}'{{ end }}", {"a", "b"}),
            "'A','B'");
  EXPECT_EQ(
      sql(R"({{ $n := add .partition.v 1 }}{{ printf "t_%03d" $n }} {{ with "" }}x{{ else }}{{ ref "m" }}{{ end }})",
          6),
      R"(t_007 "m")");
  EXPECT_EQ(sql(R"('{{ .env.tg_name }}' '${TG_NAME}' $${1} {{ .partition.v }})", 1'000'000),
            "'o''k' 'o''k' $${1} 1000000");
  EXPECT_EQ(sql("x = '{{ .partition.v }}'", nullptr), "x =  NULL ");
}

TEST(Template, NamesTheLineOfAMistake) {
  EXPECT_THAT(error_of(render("\n{{ .partition.w }}")), HasSubstr("m.sql:2: there is no .partition.w"));
  EXPECT_THAT(error_of(render("\n\n{{ if 1 }}\n")), HasSubstr("m.sql:3: what starts here has no {{ end }}"));
  EXPECT_THAT(error_of(render("{{ now }}")), HasSubstr("no template function"));
  EXPECT_THAT(error_of(render("{{ " + std::string(200, '('))), HasSubstr("100 deep"));
  EXPECT_EQ(must(render("a\n{{ if dev }}\nb\n{{ end }}\nc")).lines, (std::vector{1, 2, 5}));
}

TEST(Template, AnyValueStaysOneToken) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const std::string alphabet = "'\"\\-/*;$ \n,a";
  for (int i = 0; i < 2000; ++i) {
    std::string value = ";";
    while (random() % 6 != 0) value.insert(random() % (value.size() + 1), 1, alphabet[random() % alphabet.size()]);
    for (const char* spelling :
         {"'{{ .partition.v }}'", "\"{{ .partition.v }}\"", "{{ .partition.v }}", "{{ squote .partition.v }}",
          R"({{ printf "'%s'" .partition.v }})", R"('{{ .partition.v | replace "'" "''" }}')",
          "/* {{ .partition.v }} */ '{{ .partition.v }}' -- {{ .partition.v }}"}) {
      const std::vector<SqlToken> tokens = sql_tokens(sql(spelling, value));
      ASSERT_EQ(tokens.size(), 1U) << spelling << value;
      ASSERT_EQ(tokens[0].value, value) << spelling;
    }
  }
}

}  // namespace
}  // namespace tidegate
