#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "sources/cursor.h"
#include "sources/selection.h"

// What a database can say of its tables without reading them, for choosing and checking how they are loaded.
namespace tidegate {

struct ColumnFacts {
  std::optional<CursorKind> kind;  // If it could be a cursor.
  bool is_indexed = false;         // As the first column of an index.
  bool is_stamped = false;         // An update trigger sets it, or the next is true.
  bool is_stamped_always = false;  // By ON UPDATE.
  bool rises = false;              // A sequence gives it values, and never the same again.
  int64_t cached = 1;              // How many of those a session draws at a time.
  std::string sequence;            // In SQL.
};

// Since the server last reset them.
struct WriteCounts {
  int64_t inserts = 0;
  int64_t updates = 0;
  int64_t deletes = 0;
};

struct TableFacts {
  Relation relation;
  std::vector<ColumnFacts> columns;  // One for each of the relation's.
  bool is_view = false;
  bool hides_rows = false;

  const ColumnFacts* column(const std::string& name) const;
  std::string quoted(std::string_view name) const { return enclose(name, relation.quote_mark); }
};

struct TableSign {
  TableName name;
  std::string version;  // Differs once it is altered or made anew. Empty where that cannot be told.
  int64_t rows = 0;     // An estimate, which may be far too low.
  std::optional<WriteCounts> counts;
  std::string checksum;  // SQL for a sum over rows of a table called t. Empty if there is none.
  std::string sql_name;
};

struct ServerFinding {
  bool is_problem = false;
  std::string message;
  std::string fix;
  bool is_of_our_slot = false;
};

// Only reads. For one thread at a time.
class Inspector {
 public:
  virtual ~Inspector() = default;

  virtual std::string database() = 0;
  virtual std::string account() = 0;  // As GRANT names it.

  // The tables that Source::list_tables would give, with a query or two for them all.
  virtual Result<std::vector<TableSign>> survey() = 0;
  virtual Result<TableFacts> describe(const TableSpec& spec) = 0;

  // The first row, with "" for NULL. None if there is none.
  virtual Result<Names> ask(const std::string& sql) = 0;

  virtual Result<SourceClock> clock() = 0;

  // SQL for a column as its cursor is compared, for a value to compare it with, and for a second before a time.
  virtual std::string comparable(const std::string& column, CursorKind /*kind*/) const { return column; }
  virtual std::string literal(CursorKind kind, int64_t value) const = 0;
  virtual std::string has_no_value(const std::string& column, CursorKind /*kind*/) const { return column + " IS NULL"; }
  virtual std::string a_second_before(const std::string& time) const { return time + " - INTERVAL '1' SECOND"; }
  virtual Result<int64_t> parse(CursorKind kind, const std::string& answer) const { return parse_cursor(kind, answer); }

  // Such SQL as it runs in a session that is not ours.
  virtual std::string for_users(const std::string& sql) const { return sql; }

  // SQL that has every update set that column.
  virtual std::string sql_to_stamp(const TableFacts& table, const std::string& column) const = 0;
  virtual std::string sql_to_grant(const TableName& /*table*/) { return ""; }
  virtual std::string sql_to_index(const TableFacts& table, const std::string& column) const;

  // Fails, with the cure, unless the server and this user could follow a change log.
  virtual Result<void> check_log() = 0;
  virtual bool log_needs_slot() const { return false; }

  // Of the log that the server keeps, for us or for anyone.
  virtual Result<std::vector<ServerFinding>> log_findings() { return {}; }
};

// Whether a trigger's code has `column =` or `column :=` straight after `lead`, however it is quoted and spaced.
bool assigns(const std::string& code, std::string_view lead, const std::string& column);

Result<std::unique_ptr<Inspector>> open_inspector(const SourceSpec& spec);

}  // namespace tidegate
