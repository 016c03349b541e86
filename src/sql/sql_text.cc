#include "sql/sql_text.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tidegate {
namespace {

using namespace std::string_view_literals;
using Kind = SqlToken::Kind;

constexpr size_t none = std::string_view::npos;

struct Lexeme {
  SqlPlace place = SqlPlace::code;
  size_t end = none;  // None if it is never closed.
};

bool is_letter(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || (c & 0x80) != 0; }

size_t end_of_quoted(std::string_view sql, size_t open, bool backslash_escapes) {
  for (size_t at = open + 1; at < sql.size(); ++at) {
    const bool is_quote = sql[at] == sql[open];
    if (is_quote && (at + 1 == sql.size() || sql[at + 1] != sql[open])) return at + 1;
    if (is_quote || (backslash_escapes && sql[at] == '\\')) ++at;
  }
  return none;
}

size_t end_of_comment(std::string_view sql, size_t at) {
  for (int depth = 0; at + 1 < sql.size(); ++at) {
    const std::string_view pair = sql.substr(at, 2);
    if (pair != "/*" && pair != "*/") continue;
    depth += pair == "/*" ? 1 : -1;
    ++at;
    if (depth == 0) return at + 1;
  }
  return none;
}

Lexeme lexeme_at(std::string_view sql, size_t at) {
  const std::string_view rest = sql.substr(at);
  if (rest.starts_with("--")) return {SqlPlace::comment, sql.find_first_of("\r\n", at)};
  if (rest.starts_with("/*")) return {SqlPlace::comment, end_of_comment(sql, at)};
  if (rest[0] == '\'') return {SqlPlace::text, end_of_quoted(sql, at, false)};
  if (rest[0] == '"') return {SqlPlace::name, end_of_quoted(sql, at, false)};
  if (rest.starts_with("e'") || rest.starts_with("E'"))
    return {SqlPlace::backslash_text, end_of_quoted(sql, at + 1, true)};
  size_t length = 1;
  while ((rest[0] == '$' || is_letter(rest[0])) && length < rest.size() &&
         (is_letter(rest[length]) || (rest[length] == '$' && rest[0] != '$')))
    ++length;
  if (rest[0] != '$' || length == rest.size() || rest[length] != '$') return {SqlPlace::code, at + length};
  const std::string_view tag = rest.substr(0, length + 1);
  const size_t close = sql.find(tag, at + tag.size());
  return {SqlPlace::dollar_text, close == none ? none : close + tag.size()};
}

bool is_any(const SqlToken& token, std::initializer_list<std::string_view> spellings) {
  return std::ranges::any_of(spellings, [&](std::string_view one) { return token.is(one); });
}

// Walks through the tokens, and knows where a table may stand.
class Clauses {
 public:
  explicit Clauses(const std::vector<SqlToken>& tokens) : tokens_(tokens) {}

  // Call it for each token in turn. Says whether that one stands where a table does.
  bool advance(size_t i) {
    const SqlToken& token = tokens_[i];
    const bool was_expected = std::exchange(expects_table_, false);
    Level& level = levels_.back();
    if (i > 0 && tokens_[i - 1].is(".")) return false;
    if (is_any(token, {"(", "[", "{"})) {
      const bool is_call = i > 0 && is_any(tokens_[i - 1], {"extract", "substring", "trim", "overlay"});
      levels_.push_back({.in_from = was_expected, .is_call = is_call});
      expects_table_ = was_expected;
    } else if (is_any(token, {")", "]", "}"}) && levels_.size() > 1) {
      levels_.pop_back();
      // Within its own body, the name means the real table.
      Level& outer = levels_.back();
      if (outer.in_body) outer.defined.push_back(std::exchange(outer.defining, ""));
      outer.in_body = false;
    } else if (token.is(";")) {
      levels_.assign(1, {});
    } else if (token.is("from")) {
      const bool compares = i > 1 && tokens_[i - 1].is("distinct") && is_any(tokens_[i - 2], {"is", "not"});
      if (!level.is_call && !compares) expects_table_ = level.in_from = true;
      level.in_with = false;
    } else if (token.is("join") || is_any(token, {"pivot", "unpivot", "table", "summarize", "describe"})) {
      expects_table_ = token.is("join") || !level.in_from || was_expected;
      if (!token.is("join") && was_expected) level.in_from = false;
    } else if (token.is("with") && (!level.in_from || was_expected)) {
      level = {.in_with = true, .defined = std::move(level.defined)};
    } else if (is_any(token, {"select", "values", "where", "group", "having", "order", "limit", "qualify", "window",
                              "union", "except", "intersect", "set", "returning"})) {
      level.in_from = level.in_with = false;
    } else if (level.in_with) {
      define(token, level);
    } else if (token.is(",") || token.is("lateral")) {
      expects_table_ = level.in_from;
    } else {
      return was_expected;
    }
    return false;
  }

  bool is_defined(const std::string& name) const {
    return std::ranges::any_of(levels_, [&](const Level& level) {
      return std::ranges::contains(level.defined, name) || (level.is_recursive && level.defining == name);
    });
  }

 private:
  struct Level {
    bool in_from = false;
    bool is_call = false;  // Of a function that has FROM between its arguments.
    bool in_with = false;
    bool is_recursive = false;
    bool in_body = false;
    std::string defining;
    Names defined;
  };

  static void define(const SqlToken& token, Level& level) {
    if (token.is("recursive")) {
      level.is_recursive = true;
    } else if (token.is("as")) {
      level.in_body = true;
    } else if (token.is_identifier() && level.defining.empty()) {
      level.defining = lower(token.value);
    }
  }

  const std::vector<SqlToken>& tokens_;
  std::vector<Level> levels_{1};
  bool expects_table_ = false;
};

bool reads_files(const SqlToken& function) {
  const std::string& name = function.value;
  return function.kind == Kind::word &&
         (name.starts_with("read_") || name.starts_with("parquet_") || name == "glob" || name == "sniff_csv");
}

}  // namespace

std::vector<SqlToken> sql_tokens(std::string_view sql) {
  std::vector<SqlToken> tokens;
  for (size_t at = 0, end = 0; at < sql.size(); at = end) {
    const Lexeme lexeme = lexeme_at(sql, at);
    end = std::min(lexeme.end, sql.size());
    const std::string_view written = sql.substr(at, end - at);
    if (lexeme.place == SqlPlace::comment || static_cast<unsigned char>(sql[at]) <= ' ') continue;
    if (lexeme.end != none && (lexeme.place == SqlPlace::text || lexeme.place == SqlPlace::name)) {
      tokens.push_back({lexeme.place == SqlPlace::text ? Kind::text : Kind::name, at, end, enclosed_text(written)});
    } else {
      tokens.push_back(
          {lexeme.place == SqlPlace::code && is_letter(sql[at]) ? Kind::word : Kind::mark, at, end, lower(written)});
    }
  }
  return tokens;
}

SqlPlace place_at_end(std::string_view sql, size_t& from) {
  for (size_t at = from; at < sql.size();) {
    // A dollar sign may yet come to open a string with the words after it.
    if (at == 0 || sql[at - 1] != '$') from = at;
    const Lexeme lexeme = lexeme_at(sql, at);
    if (lexeme.end == none) return lexeme.place;
    at = lexeme.end;
  }
  return SqlPlace::code;
}

std::vector<std::string_view> split_statements(std::string_view sql) {
  std::vector<std::string_view> statements;
  size_t start = none;
  for (const SqlToken& token : sql_tokens(sql)) {
    if (token.is(";")) {
      start = none;
      continue;
    }
    if (start == none) statements.emplace_back();
    start = std::min(start, token.start);
    statements.back() = sql.substr(start, token.end - start);
  }
  return statements;
}

std::vector<Names> tables_named(std::string_view sql) {
  const std::vector<SqlToken> tokens = sql_tokens(sql);
  std::vector<Names> tables;
  Clauses clauses(tokens);
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (!clauses.advance(i) || !tokens[i].is_identifier()) continue;
    Names parts{lower(tokens[i].value)};
    size_t next = i + 1;
    for (; next + 1 < tokens.size() && tokens[next].is(".") && tokens[next + 1].is_identifier(); next += 2)
      parts.push_back(lower(tokens[next + 1].value));
    const bool is_call = next < tokens.size() && tokens[next].is("(");
    const bool is_defined = parts.size() == 1 && clauses.is_defined(parts[0]);
    if (!is_call && !is_defined && !std::ranges::contains(tables, parts)) tables.push_back(std::move(parts));
  }
  return tables;
}

std::vector<SqlToken> files_named(std::string_view sql) {
  const std::vector<SqlToken> tokens = sql_tokens(sql);
  std::vector<SqlToken> files;
  Clauses clauses(tokens);
  bool in_list = false;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const bool is_table = clauses.advance(i);
    const bool is_first = i > 1 && tokens[i - 1].is("(") && reads_files(tokens[i - 2]);
    const bool is_item = in_list && is_any(tokens[i - 1], {"[", ","});
    if (tokens[i].kind == Kind::text && (is_table || is_first || is_item)) files.push_back(tokens[i]);
    in_list = tokens[i].is("[") ? is_first : in_list && !is_any(tokens[i], {"]", "("});
  }
  return files;
}

std::string doubled(std::string_view text, std::string_view marks) {
  std::string out;
  for (const char c : text) out.append(marks.contains(c) ? 2 : 1, c);
  return out;
}

std::string escape_glob(std::string_view path) {
  std::string pattern;
  for (const char c : path) pattern += "*?["sv.contains(c) ? std::string{'[', c, ']'} : std::string(1, c);
  return pattern;
}

}  // namespace tidegate
