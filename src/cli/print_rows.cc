#include "cli/print_rows.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <set>

#include "base/csv.h"
#include "base/json.h"
#include "base/value_text.h"

namespace tidegate::cli {
namespace {

Result<void> print_json(SqlRows& rows) {
  // An object cannot hold one key twice, and a join often gives two columns one name.
  Names keys;
  std::set<std::string> taken;
  for (const std::string& name : rows.schema()->field_names()) {
    std::string key = name;
    for (int number = 1; !taken.insert(key).second; ++number) key = fmt::format("{}_{}", name, number);
    keys.push_back(compact_json(key) + ": ");
  }
  bool first = true;
  TG_TRY(rows.each([&](const arrow::RecordBatch& batch, int64_t row) {
    Names members;
    for (size_t i = 0; i < keys.size(); ++i) members.push_back(keys[i] + value_json(*batch.columns()[i], row));
    return print(fmt::format("{}\n  {{{}}}", std::exchange(first, false) ? "[" : ",", join(members, ", ")));
  }));
  return print(first ? "[]\n" : "\n]\n");
}

Result<void> print_csv(SqlRows& rows, bool raw) {
  CsvLines csv(!raw);
  TG_TRY(print(csv.header(rows.schema()->field_names())));
  TG_TRY(rows.each([&](const arrow::RecordBatch& batch, int64_t row) { return print(csv.line(batch, row)); }));
  if (csv.guarded() > 0) {
    print_stderr(warning_text(
        fmt::format("{} got a leading ', so that no spreadsheet runs it as a formula. --raw prints text as it is",
                    counted(csv.guarded(), "text value"))));
  }
  return {};
}

// Columns are aligned a page at a time, so a result of any size streams.
Result<void> print_table(SqlRows& rows) {
  constexpr size_t page_rows = 10'000;
  const Names header = rows.schema()->field_names();
  Names rule;
  for (const std::string& name : header) rule.emplace_back(display_width(printable(name)), '-');
  std::vector<Names> page{header, rule};
  int64_t count = 0;
  TG_TRY(rows.each([&](const arrow::RecordBatch& batch, int64_t row) -> Result<void> {
    Names& cells = page.emplace_back();
    for (const auto& column : batch.columns()) cells.push_back(value_text(*column, row));
    ++count;
    return page.size() < page_rows ? Result<void>() : print(align(std::exchange(page, {})));
  }));
  return print(fmt::format("{}({})\n", align(page), counted(count, "row")));
}

}  // namespace

Result<void> print_rows(SqlRows& rows, Format format, bool raw) {
  if (format == Format::json) return print_json(rows);
  return format == Format::csv ? print_csv(rows, raw) : print_table(rows);
}

}  // namespace tidegate::cli
