// The first byte says what the rest is: CSV in some syntax, a JSON record, a JSON Schema or a glob.

#include <cstdlib>

#include "sources/files/csv_column.h"
#include "sources/files/csv_rows.h"
#include "sources/files/glob.h"
#include "sources/singer/json_schema.h"
#include "sources/values/value_rows.h"

namespace tidegate {
namespace {

void try_csv(const std::string& text, unsigned choices) {
  CsvSyntax syntax{.delimiter = (choices & 1U) != 0 ? ';' : ',', .spaced = (choices & 2U) != 0};
  if ((choices & 4U) != 0) syntax.escape = '\\';
  if (syntax.whole_rows(text) > text.size()) std::abort();
  Block block = Block::of(text);
  CsvColumn column;
  for (CsvRows rows(syntax, block); rows.next();) {
    for (const Cell& cell : rows.cells()) column.see(cell.text, 0, spellings_of({}), false);
  }
}

void try_json(const std::string& text, bool is_schema) {
  JsonTape tape;
  const Result<const JsonValue*> record = tape.parse(text);
  if (!record || (*record)->kind != JsonValue::Kind::object) return;
  Evidence evidence = is_schema ? declared_columns(**record).value_or(Evidence()) : Evidence();
  evidence.see_members(**record, false);
  const TableSpec spec;
  std::vector<Destination> columns;
  for (const auto& [name, seen] : evidence.fields()) columns.push_back(destination_of(spec, name, seen));
  ValueRows rows(spec, columns);
  std::ignore = rows.append(**record);
  rows.finish();
}

}  // namespace
}  // namespace tidegate

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::string rest(data + 1, data + size);
  const unsigned kind = data[0] % 4U;
  if (kind == 0) tidegate::try_csv(rest, data[0] / 4U);
  if (kind == 1 || kind == 2) tidegate::try_json(rest, kind == 2);
  if (kind != 3) return 0;
  if (const auto glob = tidegate::Glob::parse(rest)) glob->matches("a/a/a/a/b.csv");
  return 0;
}
