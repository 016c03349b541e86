#include "sources/mysql/catalog.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidegate::mysql {
namespace {

// SQL for a table of the single bytes from `first` to `last`, in a column `b`.
std::string byte_range(int first, int last) {
  std::string sql = fmt::format("(SELECT x'{:02x}' AS b", first);
  for (int byte = first + 1; byte <= last; ++byte) sql += fmt::format(" UNION ALL SELECT x'{:02x}'", byte);
  return sql + ")";
}

// Asks what each sequence of bytes that could be a character means, so that we read them as this very server does.
Result<std::shared_ptr<const Charset>> fetch_charset(Connection& connection, const std::string& name) {
  using Ranges = std::vector<std::pair<int, int>>;
  const int64_t longest = number_in(TG_TRY(connection.one_row(
      "SELECT MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = " + quoted_text(name)))[0]);
  std::vector<Ranges> shapes{{{0, 0xFF}}};
  if (longest >= 2) shapes.push_back({{0x81, 0xFE}, {0x40, 0xFE}});
  if (longest == 3) shapes.push_back({{0x8F, 0x8F}, {0xA1, 0xFE}, {0xA1, 0xFE}});
  if (longest == 4) shapes.push_back({{0x81, 0x84}, {'0', '9'}, {0x81, 0xFE}, {'0', '9'}});

  auto charset = std::make_shared<Charset>();
  for (const Ranges& shape : shapes) {
    Names bytes;
    Names tables;
    for (const auto& [first, last] : shape) {
      bytes.push_back(fmt::format("t{}.b", tables.size()));
      tables.push_back(fmt::format("{} AS t{}", byte_range(first, last), tables.size()));
    }
    const std::string sql =
        fmt::format("SELECT CONCAT({0}), CONVERT(CONVERT(CONCAT({0}) USING {1}) USING utf8mb4) FROM {2}",
                    join(bytes, ", "), quoted_name(name), join(tables, ", "));
    for (const Row& row : TG_TRY(connection.query(sql))) {
      const std::string text = row[1].value_or("");
      const auto characters = std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
      if (characters == 1 && is_utf8(text) && (text != "?" || row[0] == "?")) charset->add(row[0].value_or(""), text);
    }
  }
  return charset;
}

std::string about(const TableName& name) {
  return fmt::format(" WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}", quoted_text(name.schema), quoted_text(name.table));
}

Result<void> read_columns(Connection& connection, Charsets& charsets, MysqlTable& table) {
  const std::string sql =
      "SELECT COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, IS_NULLABLE, GENERATION_EXPRESSION "
      "FROM information_schema.COLUMNS" +
      about(table.name) + " ORDER BY ORDINAL_POSITION";
  for (const Row& row : TG_TRY(connection.query(sql))) {
    // The character set utf8 has been renamed in later releases.
    const std::string charset = row[2] == "utf8" ? "utf8mb3" : row[2].value_or("");
    const std::string declared = row[1].value_or("") + (charset.empty() ? "" : " character set " + charset);
    table.relation.columns.push_back(
        {.name = row[0].value_or(""), .declared = declared, .not_null = row[3] == "NO" && table.kind != "VIEW"});
    table.types.push_back(TG_TRY(charsets.type_of(connection, declared)));
    table.generated.push_back(!row[4].value_or("").empty());
  }
  return {};
}

Result<void> read_keys(Connection& connection, MysqlTable& table) {
  const std::string sql =
      "SELECT INDEX_NAME, NON_UNIQUE, COLUMN_NAME, SUB_PART, INDEX_TYPE FROM information_schema.STATISTICS" +
      about(table.name) + " ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX";
  const Rows parts = TG_TRY(connection.query(sql));
  Relation& relation = table.relation;
  for (auto first = parts.begin(), end = first; first != parts.end(); first = end) {
    const Row& index = *first;
    Names key;
    bool is_unique = index[1] == "0";
    bool not_null = true;
    for (; end != parts.end() && (*end)[0] == index[0]; ++end) {
      if (!(*end)[2]) ++table.hidden_columns;
      const auto column = std::ranges::find(relation.columns, (*end)[2].value_or(""), &SourceColumn::name);
      is_unique = is_unique && column != relation.columns.end();
      if (!is_unique) continue;
      if (key.empty() && index[0] == "PRIMARY" && !index[3]) table.leading_column = column - relation.columns.begin();
      key.push_back(column->name);
      not_null = not_null && column->not_null;
    }
    if (connection.is_mariadb() && index[4] == "HASH") ++table.hidden_columns;
    if (index[0] == "PRIMARY") table.primary_key = key;
    if (is_unique) relation.unique_keys.push_back(key);
    if (is_unique && not_null && relation.default_key.empty()) relation.default_key = key;
  }
  return {};
}

}  // namespace

bool MysqlTable::is_defined_as(const MysqlTable& other) const {
  const auto same = [](const SourceColumn& a, const SourceColumn& b) {
    return a.name == b.name && a.declared == b.declared;
  };
  return engine == other.engine && relation.definition == other.relation.definition &&
         relation.unique_keys == other.relation.unique_keys &&
         std::ranges::equal(relation.columns, other.relation.columns, same);
}

Result<ColumnType> Charsets::type_of(Connection& connection, std::string_view declared) {
  ColumnType type = ColumnType::parse(declared);
  if (type.charset) return type;
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Charset>& known = known_[type.charset_name];
  if (!known) known = TG_TRY(fetch_charset(connection, type.charset_name));
  type.charset = known;
  return type;
}

Result<std::vector<TableName>> list_tables(Connection& connection, const Address& address) {
  Names schemas;
  for (const std::string& schema : address.schemas) schemas.push_back(quoted_text(schema));
  if (schemas.empty() && !address.database.empty()) schemas.push_back(quoted_text(address.database));
  const std::string sql = fmt::format(
      "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_SCHEMA = DATABASE() FROM information_schema.TABLES "
      "WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') AND TABLE_SCHEMA {} ORDER BY 1, 2",
      schemas.empty() ? "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"
                      : "IN (" + join(schemas, ", ") + ")");
  std::vector<TableName> names;
  for (const Row& row : TG_TRY(connection.query(sql))) {
    names.push_back({.schema = row[2] == "1" ? "" : row[0].value_or(""), .table = row[1].value_or("")});
  }
  return names;
}

Result<MysqlTable> describe(Connection& connection, const Address& address, Charsets& charsets, const TableSpec& spec) {
  TableName name = spec.name;
  if (name.schema.empty()) name.schema = address.database;
  if (name.schema.empty() && address.schemas.size() == 1) name.schema = address.schemas[0];
  const Rows found = TG_TRY(
      connection.query("SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE, CREATE_TIME, TABLE_ROWS, DATA_LENGTH "
                       "FROM information_schema.TABLES" +
                       about(name)));
  if (found.empty()) return no_such_table(spec, TG_TRY(list_tables(connection, address)));

  const Row& row = found[0];
  MysqlTable table{.name = {row[0].value_or(""), row[1].value_or("")},
                   .kind = row[2].value_or(""),
                   .engine = row[3].value_or(""),
                   .rows = number_in(row[5]),
                   .bytes = number_in(row[6])};
  // Nothing that a reader may see tells a table that was made anew from one that was altered. Either gets a new time
  // of creation, and has its rows read again. The log says more exactly what happened.
  std::string made = spec.method == Method::log_based ? "" : row[4].value_or("");
  if (table.kind == "VIEW") {
    made = TG_TRY(connection.one_row("SELECT VIEW_DEFINITION FROM information_schema.VIEWS" + about(table.name)))[0]
               .value_or("");
  }
  table.relation = {.sql_name = quoted_name(table.name.schema) + "." + quoted_name(table.name.table),
                    .quote_mark = '`',
                    .identity = table.name.schema,
                    .storage = made,
                    .definition = made};
  TG_TRY(read_columns(connection, charsets, table));
  // The catalog lists no columns of a view that is broken, and the server says why.
  if (table.types.empty()) TG_TRY(connection.execute(fmt::format("SELECT * FROM {} LIMIT 0", table.relation.sql_name)));
  TG_TRY(read_keys(connection, table));
  return table;
}

Result<Selection> select_columns(const PlanRequest& request, const MysqlTable& table) {
  Selection selection = TG_TRY(Selection::make(request, table.relation));
  for (SelectedColumn& column : selection.columns()) {
    const ColumnType& type = table.types[column.index];
    if (!column.output.retyped) column.output.type = type.lake_type();
    // A BIT comes as bytes from a table, but as digits from some views.
    if (type.kind == Kind::bit) column.expression = fmt::format("CAST({} AS UNSIGNED)", column.expression);
    if (type.kind == Kind::inet)
      column.expression = fmt::format("CAST({} AS BINARY({}))", column.expression, type.size);
  }
  return selection;
}

}  // namespace tidegate::mysql
