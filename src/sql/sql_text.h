#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

// What can be told of DuckDB's SQL from its tokens. DuckDB's own parser takes only whole statements, which a template
// with its branches is not.
namespace tidegate {

struct SqlToken {
  enum class Kind { word, name, text, mark };  // A name is in double quotes, and a text is a string.

  Kind kind = Kind::mark;
  size_t start = 0;
  size_t end = 0;
  std::string value;  // Without quotes. A word is in lower case.

  bool is(std::string_view spelled) const { return (kind == Kind::word || kind == Kind::mark) && value == spelled; }
  bool is_identifier() const { return kind == Kind::word || kind == Kind::name; }
};

// Without comments, and without the strings in which a backslash escapes, which are marks.
std::vector<SqlToken> sql_tokens(std::string_view sql);

enum class SqlPlace { code, text, backslash_text, dollar_text, name, comment };

// Where that would be which is appended to `sql`. `from` starts at 0, and spares the next call what this one has read.
SqlPlace place_at_end(std::string_view sql, size_t& from);

// Those that have any token, with no semicolon.
std::vector<std::string_view> split_statements(std::string_view sql);

// The names that stand where a table does, each by its parts in lower case. Not those that a WITH has defined.
std::vector<Names> tables_named(std::string_view sql);

// The strings that start a file's name: after FROM, or in the first argument of read_parquet and its kind.
std::vector<SqlToken> files_named(std::string_view sql);

// With each of `marks` twice, as within quotes.
std::string doubled(std::string_view text, std::string_view marks);

// DuckDB takes every path for a glob. This one matches only `path`.
std::string escape_glob(std::string_view path);

}  // namespace tidegate
