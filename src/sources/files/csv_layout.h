#pragma once

#include <bitset>

#include "sources/files/csv_rows.h"
#include "sources/files/file_settings.h"

namespace tidegate {

// Where the table is in a CSV file, and how it is written.
struct CsvLayout {
  CsvSyntax syntax;
  Names header;             // Trimmed. None in a file with no rows at all.
  bool quotes_all = false;  // Then "" does not tell empty text from NULL.
  int64_t body = 0;         // The offset of the first row.
  int64_t title_rows = 0;   // Those above the header, unless `skip_rows` said so.
  int64_t header_line = 0;
  std::bitset<256> initials;  // Of the names in that line, in either case.

  // `known` are the columns that the table has so far. Fails where only a setting can decide.
  static Result<CsvLayout> find(const TextFile& file, const FileSettings& settings, const Names& known);

  // The offset at which the rows end, which is in the last block.
  Result<int64_t> find_end(const TextFile& file, const FileSettings& settings, Block last) const;

  // As it does where files have been joined end to end.
  bool repeats_header(const std::vector<Cell>& cells) const;
  bool is_another_header(const std::vector<Cell>& cells) const;
};

}  // namespace tidegate
