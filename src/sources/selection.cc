#include "sources/selection.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidegate {
namespace {

std::string where_clause(const Names& conditions) {
  const std::string all = all_of(conditions);
  return all.empty() ? "" : " WHERE " + all;
}

}  // namespace

std::string all_of(const Names& conditions) {
  Names parts;
  for (const std::string& condition : conditions) {
    if (!condition.empty()) parts.push_back("(" + condition + ")");
  }
  return join(parts, " AND ");
}

std::unexpected<Error> no_such_table(const TableSpec& spec, const std::vector<TableName>& existing) {
  Names names;
  for (const TableName& name : existing) names.push_back(name.text());
  return spec.wrong("name", "does not exist in the source",
                    suggest(spec.name.text(), names, listing("the tables that this user can read are:", names)));
}

Result<void> Selection::check_column(const std::string& setting, const std::string& name) const {
  Names names;
  for (const SourceColumn& column : relation_.columns) names.push_back(column.name);
  if (std::ranges::contains(names, name)) return {};
  return spec_->wrong(setting, "has no column " + quote(name), suggest(name, names, listing("its columns are", names)));
}

Result<Selection> Selection::make(const PlanRequest& request, Relation relation) {
  const TableSpec& spec = request.table;
  Selection selection(request, std::move(relation));
  const Relation& table = selection.relation_;
  for (const ColumnRule& rule : spec.columns) TG_TRY(selection.check_column("columns." + rule.name, rule.name));

  for (size_t i = 0; i < table.columns.size(); ++i) {
    const std::string& name = table.columns[i].name;
    const auto rule = std::ranges::find(spec.columns, name, &ColumnRule::name);
    if (rule != spec.columns.end() && rule->exclude) continue;
    if (!is_utf8(name) || name.empty()) {
      return spec.wrong("", "has a column whose name is empty or not UTF-8: " + quote(name), "read it through a view");
    }
    const Type type = rule != spec.columns.end() ? rule->type : nullptr;
    selection.columns_.push_back({i, selection.quoted(name), {.name = name, .type = type, .retyped = type != nullptr}});
  }
  if (selection.columns_.empty()) return spec.wrong("columns", "has no column to load", "keep at least one");

  const auto check_loaded = [&](const std::string& setting, const std::string& name) -> Result<void> {
    TG_TRY(selection.check_column(setting, name));
    if (selection.find(name) != nullptr) return {};
    return spec.wrong("columns." + name, fmt::format("excludes {}, which its {} needs", quote(name), setting),
                      fmt::format("keep that column, or set another `{}`", setting));
  };
  if (!spec.cursor.empty()) TG_TRY(check_loaded("replication_key", spec.cursor));
  const Names key = spec.primary_key.value_or(table.default_key);
  for (const std::string& name : key) {
    TG_TRY(request.keyed ? check_loaded("primary_key", name) : selection.check_column("primary_key", name));
    if (selection.find(name) != nullptr) selection.naming_.push_back(name);
  }
  for (size_t i = 0; key.empty() && i < std::min<size_t>(2, selection.columns_.size()); ++i) {
    selection.naming_.push_back(selection.columns_[i].output.name);
  }
  if (request.keyed) selection.key_ = key;
  selection.key_is_enforced_ = std::ranges::any_of(table.unique_keys, [&](const Names& unique) {
    return std::ranges::all_of(unique, [&](const std::string& name) { return std::ranges::contains(key, name); });
  });
  return selection;
}

const SelectedColumn* Selection::find(std::string_view name) const {
  const auto found = std::ranges::find_if(columns_, [&](const auto& column) { return column.output.name == name; });
  return found == columns_.end() ? nullptr : &*found;
}

const SelectedColumn& Selection::cursor() const { return *find(spec_->cursor); }

bool Selection::cursor_is_unique() const { return std::ranges::contains(relation_.unique_keys, Names{spec_->cursor}); }

Names Selection::quoted_columns() const {
  Names names;
  for (const SelectedColumn& column : columns_) names.push_back(quoted(column.output.name));
  return names;
}

// The line break ends a trailing SQL comment.
std::string Selection::filter() const { return spec_->where.empty() ? "" : spec_->where + "\n"; }

std::string Selection::from_where(std::string_view condition) const {
  return " FROM " + relation_.sql_name + where_clause({std::string(condition), filter()});
}

Result<void> Selection::check_where(const std::function<Result<void>(const std::string&)>& execute) const {
  if (spec_->where.empty()) return {};
  // "a) OR (b" is valid only inside brackets, where it would slip out of the conditions that we add.
  for (const std::string& condition : {"(" + filter() + ")", filter()}) {
    Result<void> valid = execute(fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 0", relation_.sql_name, condition));
    if (valid) continue;
    if (valid.error().kind != ErrorKind::failed) return valid;
    return spec_->wrong("where", "has a `where` that does not run: " + valid.error().message,
                        "write one condition in the source's SQL, as in `where: status <> 'draft'`");
  }
  return {};
}

Plan Selection::start_plan() const {
  Plan plan{.key = key_,
            .shape = {.identity = relation_.identity,
                      .storage = digest(relation_.storage),
                      .definition = digest(relation_.definition)},
            .summary = "every row"};
  std::vector<Output> outputs;
  for (const SelectedColumn& column : columns_) {
    const SourceColumn& source = relation_.columns[column.index];
    const Output& output = column.output;
    outputs.push_back(output);
    plan.shape.types[source.name] = source.declared + (output.retyped ? " as " + type_name(*output.type) : "");
    if (!source.place.empty()) plan.shape.places[source.name] = source.place;
  }
  plan.columns = schema_of(outputs);
  if (spec_->method == Method::incremental && key_.empty()) {
    plan.warnings.emplace_back(
        "it has no primary key, so it is taken to be insert-only: an updated row would arrive as a second row. "
        "Set `primary_key`, or use `replication_method: full`");
  }
  const bool cursor_is_in_key = key_.size() > 1 && std::ranges::contains(key_, spec_->cursor);
  if (whole_ && cursor_is_in_key && !spec_->primary_key) {
    plan.warnings.push_back(
        fmt::format("its primary key holds the cursor {}, so a row whose cursor is updated would arrive as a second "
                    "row. If that happens, set `primary_key`",
                    quote(spec_->cursor)));
  }
  return plan;
}

RowQuery Selection::query(RowQuery::Purpose purpose, const Names& columns) const {
  RowQuery result{.purpose = purpose, .naming = naming_, .strict = spec_->strict};
  Names expressions;
  for (const std::string& name : columns) {
    result.columns.push_back(find(name)->output);
    expressions.push_back(find(name)->expression);
  }
  result.sql = "SELECT " + join(expressions, ", ");
  return result;
}

Json Selection::row_queries(std::string_view condition) const {
  Names names;
  for (const SelectedColumn& column : columns_) names.push_back(column.output.name);
  RowQuery upserts = query(RowQuery::Purpose::upsert, names);
  upserts.sql += from_where(condition);
  Json queries = Json::array({upserts.to_json()});
  if (whole_ || key_.empty() || spec_->where.empty()) return queries;

  RowQuery deletes = query(RowQuery::Purpose::remove, key_);
  const std::string select_keys = deletes.sql;
  deletes.sql +=
      " FROM " + relation_.sql_name + where_clause({std::string(condition), "(" + filter() + ") IS NOT TRUE"});
  // A key need only be unique among the rows that `where` keeps, and one of those may hold it now.
  if (!key_is_enforced_) deletes.sql += " EXCEPT " + select_keys + from_where("");
  queries.push_back(deletes.to_json());
  return queries;
}

Json Selection::keep_query(std::string_view condition) const {
  RowQuery keys = query(RowQuery::Purpose::keep, key_);
  keys.sql += from_where(condition);
  return keys.to_json();
}

std::string Selection::or_any_value(const std::string& condition, const Names& columns) const {
  std::string wider = condition;
  for (const std::string& name : columns) {
    const SelectedColumn* column = find(name);
    if (column != nullptr && !condition.empty()) wider += fmt::format(" OR ({}) IS NOT NULL", column->expression);
  }
  return wider;
}

void Selection::add_repeats_query(std::string_view condition, Json& queries) const {
  const auto is_respelled = [&](const std::string& name) { return !find(name)->meaning.empty(); };
  if (key_.empty() || (key_is_enforced_ && std::ranges::none_of(key_, is_respelled))) return;
  Names quoted_key;
  for (const std::string& name : key_) quoted_key.push_back(is_respelled(name) ? find(name)->meaning : quoted(name));
  const std::string key = join(quoted_key, ", ");
  const std::string among =
      condition.empty() ? "" : fmt::format("({}) IN (SELECT {}{})", key, key, from_where(condition));
  RowQuery repeats = query(RowQuery::Purpose::refuse_repeats, key_);
  repeats.sql += fmt::format("{} GROUP BY {} HAVING count(*) > 1 LIMIT 1", from_where(among), key);
  queries.insert(queries.begin(), repeats.to_json());
}

}  // namespace tidegate
