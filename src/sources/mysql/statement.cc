#include "sources/mysql/statement.h"

#include <algorithm>
#include <span>

namespace tidegate::mysql {
namespace {

using Token = Statement::Token;
using Tokens = std::span<const Token>;
using Words = std::initializer_list<std::string_view>;

bool is_wide(char c) { return static_cast<uint8_t>(c) >= 0x80; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
char folded(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }
bool is_in_word(char c) {
  return (folded(c) >= 'a' && folded(c) <= 'z') || is_digit(c) || c == '_' || c == '$' || is_wide(c);
}

size_t quoted_length(std::string_view sql, bool backslash_escapes) {
  for (size_t i = 1; i < sql.size(); ++i) {
    const bool is_doubled = sql[i] == sql[0] && i + 1 < sql.size() && sql[i + 1] == sql[0];
    if (is_doubled || (backslash_escapes && sql[i] == '\\')) {
      ++i;
    } else if (sql[i] == sql[0]) {
      return i + 1;
    }
  }
  return sql.size();
}

// How much to pass over at the front of `sql`. What a comment with a version holds is part of the statement.
size_t gap_length(std::string_view sql, bool& is_versioned) {
  const auto through = [&](std::string_view end, size_t from) {
    const size_t at = sql.find(end, from);
    return at == std::string_view::npos ? sql.size() : at + end.size();
  };
  if (static_cast<uint8_t>(sql[0]) <= ' ') return 1;
  if (sql.starts_with("/*!") || sql.starts_with("/*M!")) {
    is_versioned = true;
    return std::min(sql.find_first_not_of("0123456789", sql.find('!') + 1), sql.size());
  }
  if (sql.starts_with("*/") && std::exchange(is_versioned, false)) return 2;
  if (sql.starts_with("/*")) return through("*/", 2);
  const bool has_dashes = sql.starts_with("--") && (sql.size() == 2 || static_cast<uint8_t>(sql[2]) <= ' ');
  return has_dashes || sql[0] == '#' ? through("\n", 1) : 0;
}

std::string name_of(const Token& token) {
  if (token.kind != Token::Kind::quoted) return std::string(token.text);
  std::string name;
  for (size_t i = 1; i + 1 < token.text.size(); i += token.text[i] == token.text[0] ? 2 : 1) name += token.text[i];
  return name;
}

bool is_name(const Token& token) { return token.kind == Token::Kind::word || token.kind == Token::Kind::quoted; }

// A statement is in its client's character set, and a server folds more letters than ASCII has.
bool could_be(std::string_view written, std::string_view name, bool folds_case) {
  return same_name(written, name, folds_case) ||
         ((folds_case || !is_utf8(written)) && std::ranges::any_of(written, is_wide) &&
          std::ranges::any_of(name, is_wide));
}

// Takes tokens from the front of some.
class Reader {
 public:
  explicit Reader(Tokens tokens) : rest_(tokens) {}

  Tokens rest() const { return rest_; }

  // Whether one of `words` comes next. They are in lower case.
  bool sees(Words words) const {
    return !rest_.empty() &&
           std::ranges::any_of(words, [&](auto word) { return same_name(rest_[0].text, word, true); });
  }

  bool takes(Words words) {
    const bool seen = sees(words);
    if (seen) skip();
    return seen;
  }

  void skip() { rest_ = rest_.subspan(rest_.empty() ? 0 : 1); }

  void skip_existence_test() {
    if (!takes({"if"})) return;
    takes({"not"});
    takes({"exists"});
  }

  // Empty if no name comes next.
  std::string name() {
    if (rest_.empty() || !is_name(rest_[0])) return "";
    return name_of(std::exchange(rest_, rest_.subspan(1))[0]);
  }

  TableName table(std::string_view schema) {
    std::string first = name();
    if (takes({"."})) return {std::move(first), name()};
    return {std::string(schema), std::move(first)};
  }

 private:
  Tokens rest_;
};

// Cut at the commas. An opening bracket stands for all that it holds.
std::vector<std::vector<Token>> clauses_of(Tokens tokens) {
  std::vector<std::vector<Token>> clauses(1);
  int depth = 0;
  for (const Token& token : tokens) {
    if (token.text == "(") {
      if (depth++ == 0) clauses.back().push_back(token);
    } else if (token.text == ")") {
      --depth;
    } else if (depth == 0 && token.text == ",") {
      clauses.emplace_back();
    } else if (depth == 0 && token.text != ";") {
      clauses.back().push_back(token);
    }
  }
  return clauses;
}

// From the name on. Nothing unless every word is one that leaves the column NULL in the rows that exist.
std::optional<ColumnStep> added_column(Reader& clause) {
  ColumnStep step{.adds = true, .name = clause.name()};
  if (step.name.empty() || clause.rest().empty() || clause.sees({"serial"})) return std::nullopt;
  bool is_null = !clause.sees({"timestamp"});
  clause.skip();
  while (!clause.rest().empty()) {
    if (clause.takes({"null"})) {
      is_null = true;
    } else if (clause.takes({"first"})) {
      step.after = "";
    } else if (clause.takes({"after"})) {
      step.after = clause.name();
    } else if (clause.takes({"set", "charset", "collate", "comment"})) {
      clause.skip();
    } else if (clause.takes({"default"})) {
      if (!clause.sees({"null"})) return std::nullopt;
    } else if (!clause.takes({"(", "unsigned", "signed", "zerofill", "character", "precision", "varying", "binary",
                              "visible", "invisible"})) {
      return std::nullopt;
    }
  }
  return is_null ? std::optional(step) : std::nullopt;
}

// Whether a clause of ALTER TABLE leaves the values be. Adds to `steps` if it adds or drops a column.
bool follow_clause(Reader clause, std::vector<ColumnStep>& steps) {
  // A change of partitioning can end any clause, with no comma.
  for (Reader all = clause; !all.rest().empty(); all.skip()) {
    if (all.sees({"partition", "partitioning", "primary"})) return clause.takes({"add"}) && clause.sees({"partition"});
  }
  const bool adds = clause.sees({"add"});
  if (clause.takes({"add", "drop"})) {
    if (clause.sees({"index", "key", "unique", "fulltext", "spatial", "foreign", "check", "constraint"})) return true;
    if (!clause.takes({"column"}) && clause.sees({"system", "period", "if"})) return false;
    const auto step = adds ? added_column(clause) : ColumnStep{.name = clause.name()};
    if (step) steps.push_back(*step);
    return step && !step->name.empty() && clause.rest().empty();
  }
  if (clause.takes({"rename"})) return clause.sees({"index", "key"});
  if (clause.sees({"alter"})) return true;  // A default, or whether something is visible or enforced.
  while (clause.takes({"algorithm", "lock", "comment", "auto_increment", "row_format", "key_block_size",
                       "stats_persistent", "stats_auto_recalc", "stats_sample_pages", "enable", "disable"})) {
    clause.takes({"="});
    clause.skip();
  }
  if (clause.takes({"engine"})) {
    clause.takes({"="});
    if (!clause.takes({"innodb"})) return false;
  }
  clause.takes({"force"});
  return clause.rest().empty();
}

Effect alteration(Tokens tokens) {
  Effect effect{Effect::Kind::alters};
  bool may_set_default = false;
  for (const std::vector<Token>& clause : clauses_of(tokens)) {
    if (!follow_clause(Reader(clause), effect.steps)) return {Effect::Kind::unknown};
    may_set_default = may_set_default || Reader(clause).sees({"alter"});
  }
  // MariaDB gives that default to the rows that are there, if the column is added at the same time.
  if (may_set_default && std::ranges::any_of(effect.steps, &ColumnStep::adds)) return {Effect::Kind::unknown};
  return effect;
}

// Whether ALTER TABLE gives another table its name or its rows.
bool reaches_out(Tokens tokens) {
  for (Reader reader(tokens); !reader.rest().empty();) {
    if (reader.sees({"exchange", "convert"}) && !Reader(reader.rest().subspan(1)).sees({"to"})) return true;
    if (!reader.takes({"rename"})) {
      reader.skip();
    } else if (!reader.sees({"column", "index", "key"})) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool same_name(std::string_view a, std::string_view b, bool folds_case) {
  return a == b || (folds_case && std::ranges::equal(a, b, {}, folded, folded));
}

Statement::Statement(std::string_view sql, std::string_view schema, bool backslash_escapes, bool ansi_quotes)
    : schema_(schema) {
  for (bool is_versioned = false; !sql.empty();) {
    size_t length = gap_length(sql, is_versioned);
    if (length == 0) {
      Token::Kind kind = Token::Kind::word;
      if (sql[0] == '`' || (sql[0] == '"' && ansi_quotes)) {
        std::tie(kind, length) = std::pair(Token::Kind::quoted, quoted_length(sql, false));
      } else if (sql[0] == '\'' || sql[0] == '"') {
        std::tie(kind, length) = std::pair(Token::Kind::text, quoted_length(sql, backslash_escapes));
      } else if (is_in_word(sql[0])) {
        length = std::ranges::find_if_not(sql, is_in_word) - sql.begin();
      } else {
        std::tie(kind, length) = std::pair(Token::Kind::mark, 1);
      }
      tokens_.push_back({kind, sql.substr(0, length)});
    }
    sql.remove_prefix(length);
  }
}

Statement::Control Statement::control() const {
  Reader reader(tokens_);
  if (reader.takes({"begin"})) return reader.rest().empty() ? Control::begin : Control::none;
  if (reader.takes({"commit"})) return Control::commit;
  if (reader.takes({"savepoint"})) return Control::savepoint;
  if (reader.takes({"rollback"})) return reader.rest().empty() ? Control::rollback : Control::rollback_to;
  if (!reader.takes({"xa"})) return Control::none;
  if (reader.sees({"start", "begin"})) return Control::xa_start;
  if (reader.sees({"commit"})) return Control::xa_commit;
  return reader.sees({"rollback"}) ? Control::xa_rollback : Control::xa_end;
}

std::string Statement::subject() const {
  if (!Reader(tokens_).sees({"xa"})) return tokens_.empty() ? "" : lower(name_of(tokens_.back()));
  std::string id;
  for (size_t i = 2; i < tokens_.size(); ++i) id += tokens_[i].text;
  return printable(id);
}

std::string Statement::verb() const {
  std::string words = tokens_.empty() || tokens_[0].kind != Token::Kind::word ? "" : printable(tokens_[0].text);
  for (size_t i = 1; i < std::min<size_t>(tokens_.size(), 4); ++i) {
    if (Reader(Tokens(tokens_).subspan(i)).sees({"table", "database", "schema"}))
      words.append(" ").append(tokens_[i].text);
  }
  return words;
}

bool Statement::mentions(const TableName& table, bool folds_case) const {
  for (size_t i = 0; i < tokens_.size(); ++i) {
    if (!is_name(tokens_[i]) || !could_be(name_of(tokens_[i]), table.table, folds_case)) continue;
    const bool is_qualified = i >= 2 && tokens_[i - 1].text == ".";
    if (could_be(is_qualified ? name_of(tokens_[i - 2]) : std::string(schema_), table.schema, folds_case)) return true;
  }
  return false;
}

bool Statement::may_drop_key(const TableName& table, bool folds_case, bool key_is_primary) const {
  for (size_t i = 0; i < tokens_.size(); ++i) {
    Reader reader(Tokens(tokens_).subspan(i));
    if (!reader.takes({"drop"}) || !reader.takes({"index", "key", "constraint"})) continue;
    reader.skip_existence_test();
    if (!key_is_primary || lower(reader.name()) == "primary") return mentions(table, folds_case);
  }
  return false;
}

Effect Statement::effect_on(const TableName& table, bool folds_case) const {
  using enum Effect::Kind;
  const auto is_ours = [&](const TableName& name) {
    return same_name(name.schema, table.schema, folds_case) && same_name(name.table, table.table, folds_case);
  };
  // Another table's name, beyond doubt.
  const auto is_other = [&](const TableName& name) {
    return !name.table.empty() &&
           !(could_be(name.schema, table.schema, folds_case) && could_be(name.table, table.table, folds_case));
  };
  Reader reader(tokens_);
  // MariaDB's settings for one statement.
  if (reader.takes({"set"}) && reader.sees({"statement"})) {
    while (!reader.rest().empty() && !reader.takes({"for"})) reader.skip();
  }
  if (reader.takes({"insert", "replace", "update", "delete", "load", "with", "select", "do", "call"})) {
    if (mentions(table, folds_case)) return {writes};
    // Hosted servers keep a heartbeat so.
    while (reader.takes({"ignore", "into", "from"})) {
    }
    return {reader.table(schema_).schema == "mysql" ? none : writes_elsewhere};
  }
  const bool creates = reader.sees({"create"});
  const bool alters_something = reader.sees({"alter"});
  if (reader.takes({"create", "drop", "alter"})) {
    const bool replaces = reader.takes({"or"}) && reader.takes({"replace"});
    if (reader.takes({"database", "schema"})) {
      reader.skip_existence_test();
      const bool is_spared = alters_something || (creates && !replaces);
      return {!is_spared && could_be(reader.name(), table.schema, folds_case) ? unknown : none};
    }
    if (!mentions(table, folds_case)) return {};
    if (reader.sees({"temporary", "index", "unique", "fulltext", "spatial", "trigger", "view", "procedure", "function",
                     "event", "definer", "algorithm", "sql", "user", "role"})) {
      return {};
    }
    reader.takes({"online"});
    if (!(creates || alters_something) || !reader.takes({"table"})) return {unknown};
    const bool is_conditional = reader.sees({"if"});
    reader.skip_existence_test();
    const TableName target = reader.table(schema_);
    if (creates) return {is_other(target) || (is_conditional && !replaces) ? none : unknown};
    if (is_ours(target)) return alteration(reader.rest());
    return {is_other(target) && !reaches_out(reader.rest()) ? none : unknown};
  }
  if (!mentions(table, folds_case) || reader.sees({"analyze", "optimize", "grant", "revoke", "flush"})) {
    // MariaDB's ANALYZE runs a statement that follows it.
    const bool runs = reader.takes({"analyze"}) && !reader.sees({"table", "tables", "local", "no_write_to_binlog"});
    return {runs && mentions(table, folds_case) ? writes : none};
  }
  if (!reader.takes({"truncate"})) return {unknown};
  reader.takes({"table"});
  const TableName target = reader.table(schema_);
  return {is_ours(target) ? truncates : is_other(target) ? none : unknown};
}

}  // namespace tidegate::mysql
