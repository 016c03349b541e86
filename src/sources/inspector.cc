#include "sources/inspector.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidegate {

const ColumnFacts* TableFacts::column(const std::string& name) const {
  const auto found = std::ranges::find(relation.columns, name, &SourceColumn::name);
  return found == relation.columns.end() ? nullptr : &columns[found - relation.columns.begin()];
}

bool assigns(const std::string& code, std::string_view lead, const std::string& column) {
  const auto bare = [](const std::string& text) {
    std::string letters = lower(text);
    std::erase_if(letters, [](char c) { return std::string_view(" \t\r\n\"`[]:").contains(c); });
    return letters;
  };
  return bare(code).contains(fmt::format("{}{}=", lead, bare(column)));
}

std::string Inspector::sql_to_index(const TableFacts& table, const std::string& column) const {
  std::string name = table.relation.sql_name.substr(table.relation.sql_name.rfind('.') + 1) + "_" + column;
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  return fmt::format("CREATE INDEX {} ON {} ({});",
                     table.quoted(name.substr(0, 50) + "_" + digest(table.relation.sql_name + column).substr(0, 6)),
                     table.relation.sql_name, table.quoted(column));
}

}  // namespace tidegate
