#pragma once

#include <functional>
#include <vector>

#include "sources/row_query.h"

// What every SQL source does alike: choosing the columns and key of a table, and writing the queries for its rows.
namespace tidegate {

struct SourceColumn {
  std::string name;
  std::string declared;  // Its type, in the source's words.
  std::string place;     // See Shape::places.
  bool not_null = false;
};

// A table or view, as the source's catalog describes it.
struct Relation {
  std::string sql_name;  // Quoted and qualified.
  char quote_mark = '"';
  std::vector<SourceColumn> columns;
  Names default_key;
  std::vector<Names> unique_keys;  // Those that the source enforces over all rows.
  std::string identity;            // See Shape, for this and the next two.
  std::string storage;
  std::string definition;
};

struct SelectedColumn {
  size_t index = 0;        // In the relation.
  std::string expression;  // At first its quoted name.
  Output output;           // At first with a type only if the user gave one. The source fills in the rest.
  std::string meaning;     // If values that the source tells apart can be one in the lake: SQL that makes them equal.
};

// In the functions below a condition is SQL, and an empty one is true.
class Selection {
 public:
  // Fails for a column that the spec names and the relation lacks. The request's spec must outlive the selection.
  static Result<Selection> make(const PlanRequest& request, Relation relation);

  const Relation& relation() const { return relation_; }
  std::vector<SelectedColumn>& columns() { return columns_; }
  const SelectedColumn& cursor() const;  // Only for a table that has a replication_key.
  bool has_key() const { return !key_.empty(); }
  bool cursor_is_unique() const;
  Names quoted_columns() const;

  std::string quoted(std::string_view name) const { return enclose(name, relation_.quote_mark); }

  // " FROM <table> WHERE <condition and the spec's `where`>".
  std::string from_where(std::string_view condition) const;

  // Fails unless the spec's `where`, if it has one, is one whole and valid expression. `execute` runs a statement.
  Result<void> check_where(const std::function<Result<void>(const std::string&)>& execute) const;

  // A plan with the columns, key and shape.
  Plan start_plan() const;

  // For the rows that meet `condition`: upserts and, unless the read is whole, deletes of those that `where` rejects.
  Json row_queries(std::string_view condition) const;

  // For the keys of the rows that meet `condition`.
  Json keep_query(std::string_view condition) const;

  // `condition`, or that one of `columns` is not NULL.
  std::string or_any_value(const std::string& condition, const Names& columns) const;

  // Puts a search for a repeated key before `queries`, unless the source guarantees that there is none.
  void add_repeats_query(std::string_view condition, Json& queries) const;

 private:
  Selection(const PlanRequest& request, Relation relation)
      : spec_(&request.table), relation_(std::move(relation)), whole_(request.position.is_null()) {}

  Result<void> check_column(const std::string& setting, const std::string& name) const;
  const SelectedColumn* find(std::string_view name) const;
  std::string filter() const;
  RowQuery query(RowQuery::Purpose purpose, const Names& columns) const;

  const TableSpec* spec_;
  Relation relation_;
  bool whole_;
  std::vector<SelectedColumn> columns_;
  Names key_;
  Names naming_;
  bool key_is_enforced_ = false;
};

// The conditions that are not empty, joined by AND.
std::string all_of(const Names& conditions);

// The error for a table that is not among `existing`.
std::unexpected<Error> no_such_table(const TableSpec& spec, const std::vector<TableName>& existing);

}  // namespace tidegate
