#include "base/csv.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>

#include "base/decimal.h"
#include "base/value_text.h"

namespace tidegate {
namespace {

std::string field(std::string_view text) {
  return text.find_first_of(",;\"\r\n\t") == std::string_view::npos ? std::string(text) : enclose(text, '"');
}

bool looks_like_formula(std::string_view text) {
  return !text.empty() && std::string_view("=+-@\t\r").contains(text[0]) && !ExactNumber::parse(text);
}

}  // namespace

std::string csv_table(std::vector<Names> rows) {
  std::string text;
  for (Names& row : rows) {
    for (std::string& cell : row) cell = field(looks_like_formula(cell) ? cell.insert(0, 1, '\'') : cell);
    text += join(row, ",") + "\n";
  }
  return text;
}

std::string CsvLines::text_field(const std::string& text) {
  if (text.empty()) return "\"\"";
  if (!guards_ || !looks_like_formula(text)) return field(text);
  ++guarded_;
  return field("'" + text);
}

std::string CsvLines::header(const Names& names) {
  Names fields;
  for (const std::string& name : names) fields.push_back(text_field(name));
  return join(fields, ",") + "\n";
}

std::string CsvLines::line(const arrow::RecordBatch& batch, int64_t row) {
  Names fields;
  for (const auto& column : batch.columns()) {
    const std::string text = column->IsNull(row) ? "" : value_text(*column, row);
    fields.push_back(column->IsNull(row) || arrow::is_primitive(column->type_id()) ? text : text_field(text));
  }
  return join(fields, ",") + "\n";
}

}  // namespace tidegate
