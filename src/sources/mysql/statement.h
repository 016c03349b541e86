#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/source.h"

namespace tidegate::mysql {

// A column that ALTER TABLE drops, or adds with NULL in every row.
struct ColumnStep {
  bool adds = false;
  std::string name;
  std::optional<std::string> after;  // Empty for FIRST. Nothing for the end.
};

// What a statement does to one table. Whatever is not known to be harmless is `unknown`.
struct Effect {
  enum class Kind {
    none,
    truncates,
    alters,            // By `steps`, and otherwise leaves its rows be.
    writes,            // It changes rows, and names the table.
    writes_elsewhere,  // It changes rows, and could reach the table through a trigger, a view or a function.
    unknown,
  };

  Kind kind = Kind::none;
  std::vector<ColumnStep> steps;
};

// Whether two names of tables or schemas are the same, on a server that folds their case or does not.
bool same_name(std::string_view a, std::string_view b, bool folds_case);

// A statement in the binary log, understood only as far as it bears on the rows of tables.
class Statement {
 public:
  enum class Control {
    none,
    begin,
    commit,
    rollback,
    savepoint,
    rollback_to,
    xa_start,
    xa_end,
    xa_commit,
    xa_rollback
  };

  struct Token {
    enum class Kind : uint8_t { word, quoted, text, mark };
    Kind kind;
    std::string_view text;  // With its quotes, if it has any.
  };

  // Both texts must outlive it. `schema` is the default one.
  Statement(std::string_view sql, std::string_view schema, bool backslash_escapes, bool ansi_quotes);

  Control control() const;
  std::string subject() const;  // The savepoint or XA transaction that `control` is about.

  Effect effect_on(const TableName& table, bool folds_case) const;

  // Whether it may drop the index on which the table's key rests.
  bool may_drop_key(const TableName& table, bool folds_case, bool key_is_primary) const;

  // Its first words, which hold no value and no password.
  std::string verb() const;

 private:
  bool mentions(const TableName& table, bool folds_case) const;

  std::string_view schema_;
  std::vector<Token> tokens_;
};

}  // namespace tidegate::mysql
