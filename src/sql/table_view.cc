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

using Files = std::vector<StoredFile>;

// The rows of `files` that are not deleted. Or, given the same files as they are in another snapshot, those that are
// deleted in just one of the two.
Result<std::string> rows_of(SqlEngine& engine, const Table& table, const Files& files, const Files& others = {}) {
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
  const auto deleted_in = [&](const Files& some) -> Result<std::string> {
    Names numbered;  // (index, URI) of the data files that have deletes.
    std::set<std::string> uris;
    Names paths;
    for (size_t i = 0; i < some.size(); ++i) {
      if (!some[i].deletes.empty()) numbered.push_back(fmt::format("({}, {})", i, enclose(some[i].data.uri, '\'')));
      for (const iceberg::DataFile& deletes : some[i].deletes) {
        if (uris.insert(deletes.uri).second) paths.push_back(TG_TRY(literal(deletes)));
      }
    }
    if (paths.empty()) return "SELECT 0::BIGINT AS place WHERE false";
    return fmt::format(
        "SELECT (number::BIGINT << 32) + pos AS place FROM read_parquet([{}], hive_partitioning = false)"
        " JOIN (VALUES {}) AS files(number, uri) ON file_path = uri",
        join(paths, ", "), join(numbered, ", "));
  };
  Names paths;
  for (const StoredFile& file : files) paths.push_back(TG_TRY(literal(file.data)));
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
  constexpr const char* place = "(data.file_index::BIGINT << 32) + data.file_row_number";
  if (!others.empty()) {
    return fmt::format("{0} WHERE {1} IN (({2} EXCEPT {3}) UNION ALL ({3} EXCEPT {2}))", sql, place,
                       TG_TRY(deleted_in(files)), TG_TRY(deleted_in(others)));
  }
  if (std::ranges::all_of(files, [](const StoredFile& file) { return file.deletes.empty(); })) return sql;
  // Not an ANTI JOIN, whose sides DuckDB may swap by its guess at their sizes, and then hold the whole table in memory.
  return fmt::format("{} WHERE {} NOT IN ({})", sql, place, TG_TRY(deleted_in(files)));
}

std::string own_names(const arrow::Schema& schema) {
  Names columns;
  for (const auto& field : schema.fields()) columns.push_back(alias(*field) + " AS " + enclose(field->name(), '"'));
  return join(columns, ", ");
}

Result<std::map<std::string, StoredFile>> files_at(const Table& table, int64_t id) {
  std::map<std::string, StoredFile> files;
  const iceberg::Snapshot* snapshot = table.metadata().snapshot(id);
  if (snapshot == nullptr) return files;
  const iceberg::Manifests manifests = TG_TRY(iceberg::read_manifests(
      table.folder(), table.metadata(), TG_TRY(iceberg::list_manifests(table.folder(), *snapshot))));
  for (const StoredFile& file : TG_TRY(stored_files(manifests))) files[file.data.uri] = file;
  return files;
}

}  // namespace

Result<std::string> select_rows(SqlEngine& engine, const Table& table, bool history) {
  const Layout layout = table.layout();
  const Schema& stored = table.metadata().schema();
  const std::string columns = own_names(*(history ? stored : layout.columns));
  std::string rows = TG_TRY(rows_of(engine, table, TG_TRY(stored_files(TG_TRY(table.manifests())))));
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
    const std::string select = fmt::format("SELECT {} FROM ({}) WHERE {}", columns, rows, alias(*op));
    return fmt::format("{0} <> 'delete' EXCEPT ALL {0} = 'delete'", select);
  }
  return fmt::format("SELECT {} FROM ({})", columns, rows);
}

Result<RowChanges> select_changes(SqlEngine& engine, const Table& table, int64_t from, int64_t to) {
  std::map<std::string, StoredFile> before = TG_TRY(files_at(table, from));
  Files added;
  Files thinned;
  Files unthinned;
  for (const auto& [uri, file] : TG_TRY(files_at(table, to))) {
    const auto old = before.extract(uri);
    if (!old) {
      added.push_back(file);
    } else if (!std::ranges::is_permutation(file.deletes, old.mapped().deletes, {}, &iceberg::DataFile::uri,
                                            &iceberg::DataFile::uri)) {
      thinned.push_back(file);
      unthinned.push_back(old.mapped());
    }
  }
  Files removed;
  for (const auto& [uri, file] : before) removed.push_back(file);
  const auto select = [&](const Files& files, const Files& others) -> Result<std::string> {
    if (files.empty()) return "";
    return fmt::format("SELECT {} FROM ({})", own_names(*table.metadata().schema()),
                       TG_TRY(rows_of(engine, table, files, others)));
  };
  auto of_added = TG_TRY(select(added, {}));
  auto of_removed = TG_TRY(select(removed, {}));
  auto of_thinned = TG_TRY(select(thinned, unthinned));
  return RowChanges{std::move(of_added), std::move(of_removed), std::move(of_thinned)};
}

}  // namespace tidegate
