#include "sql/table_view.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "iceberg/schema.h"
#include "lake/stored_file.h"

namespace tidegate {
namespace {

std::string sql_type(const arrow::DataType& type) {
  if (type.id() == arrow::Type::LIST) return sql_type(*type.field(0)->type()) + "[]";
  if (type.id() != arrow::Type::STRUCT) return type_name(type);  // DuckDB knows all of Iceberg's names.
  Names members;
  for (const auto& member : type.fields())
    members.push_back(enclose(member->name(), '"') + " " + sql_type(*member->type()));
  return fmt::format("STRUCT({})", join(members, ", "));
}

// Columns are called c<field id> here, so that none can clash with DuckDB's own or differ from another only in case.
std::string alias(const arrow::Field& field) { return fmt::format("c{}", iceberg::field_id(field)); }

Result<std::string> live_rows(SqlEngine& engine, const Table& table) {
  const iceberg::TableFolder& folder = table.folder();
  Names staged;
  if (table.layout().plain && !table.version().hint_is_current) {
    staged = TG_TRY(folder.store().list(join_path(folder.path(), iceberg::staging_folder)));
  }
  const auto literal = [&](const iceberg::DataFile& file) -> Result<std::string> {
    const bool is_staged = std::ranges::binary_search(staged, file_name(file.uri));
    return engine.file_literal(folder.shared_store(), TG_TRY((is_staged ? folder.staged() : folder).path_of(file.uri)),
                               file.bytes);
  };
  Names paths;
  Names numbered;  // (index, URI) of the data files that have deletes.
  std::set<std::string> delete_uris;
  Names delete_paths;
  for (const StoredFile& file : TG_TRY(stored_files(TG_TRY(table.manifests())))) {
    if (!file.deletes.empty()) numbered.push_back(fmt::format("({}, {})", paths.size(), enclose(file.data.uri, '\'')));
    paths.push_back(TG_TRY(literal(file.data)));
    for (const iceberg::DataFile& deletes : file.deletes) {
      if (delete_uris.insert(deletes.uri).second) delete_paths.push_back(TG_TRY(literal(deletes)));
    }
  }

  Names columns;
  Names by_id;
  for (const auto& field : table.metadata().schema()->fields()) {
    const std::string type = sql_type(*field->type());
    columns.push_back(paths.empty() ? fmt::format("NULL::{} AS {}", type, alias(*field)) : alias(*field));
    by_id.push_back(fmt::format("{}: {{name: '{}', type: {}, default_value: NULL}}", iceberg::field_id(*field),
                                alias(*field), enclose(type, '\'')));
  }
  if (paths.empty()) return fmt::format("SELECT {} WHERE false", join(columns, ", "));

  std::string sql =
      fmt::format("SELECT {} FROM read_parquet([{}], hive_partitioning = false, schema = MAP {{{}}}) AS data",
                  join(columns, ", "), join(paths, ", "), join(by_id, ", "));
  if (delete_paths.empty()) return sql;
  // Not an ANTI JOIN, whose sides DuckDB may swap by its guess at their sizes, and then hold the whole table in memory.
  return sql + fmt::format(
                   " WHERE (data.file_index::BIGINT << 32) + data.file_row_number NOT IN ("
                   "SELECT (number::BIGINT << 32) + pos FROM read_parquet([{}], hive_partitioning = false)"
                   " JOIN (VALUES {}) AS files(number, uri) ON file_path = uri)",
                   join(delete_paths, ", "), join(numbered, ", "));
}

}  // namespace

Result<std::string> select_rows(SqlEngine& engine, const Table& table, bool history) {
  const Layout layout = table.layout();
  const Schema& stored = table.metadata().schema();
  Names columns;
  for (const auto& field : (history ? stored : layout.columns)->fields()) {
    columns.push_back(alias(*field) + " AS " + enclose(field->name(), '"'));
  }
  std::string rows = TG_TRY(live_rows(engine, table));
  if (!history && layout.keeps_versions()) {
    Names needed = layout.key;
    needed.insert(needed.end(), {seq_column, op_column});
    for (std::string& name : needed) {
      const auto field = stored->GetFieldByName(name);
      if (!field)
        return fail("another engine has removed its column " + quote(name), "load it again with `run --full`");
      name = alias(*field);
    }
    const size_t keys = layout.key.size();
    rows = fmt::format("FROM ({}) QUALIFY row_number() OVER (PARTITION BY {} ORDER BY {} DESC) = 1 AND {} <> 'delete'",
                       rows, join(std::span(needed).first(keys), ", "), needed[keys], needed[keys + 1]);
  }
  // Only a change log gives a keyless history deletes, and each cancels one equal row.
  const auto op = stored->GetFieldByName(op_column);
  if (!history && layout.mode == WriteMode::append && layout.key.empty() && op && table.state() &&
      table.state()->seq_lead > 0) {
    const std::string select = fmt::format("SELECT {} FROM ({}) WHERE {}", join(columns, ", "), rows, alias(*op));
    return fmt::format("{0} <> 'delete' EXCEPT ALL {0} = 'delete'", select);
  }
  return fmt::format("SELECT {} FROM ({})", join(columns, ", "), rows);
}

}  // namespace tidegate
