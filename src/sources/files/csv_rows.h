#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "sources/files/text_file.h"

namespace tidegate {

struct CsvSyntax {
  char delimiter = ',';
  std::optional<char> quote = '"';
  std::optional<char> escape;
  bool spaced = false;  // Spaces after a delimiter are not part of the next field.

  // A Cutter.
  size_t whole_rows(std::string_view text) const;
};

struct Cell {
  std::string_view text;
  bool quoted = false;
};

// Splits a block into rows, and takes the quotes out of its text. A row ends at a line feed or a carriage return.
class CsvRows {
 public:
  // Starts so many bytes into `block`, which must outlive it.
  CsvRows(const CsvSyntax& syntax, Block& block, size_t skipped = 0);

  // Moves to the next row that has something in it. False at the end, and if there is a `problem`.
  bool next();

  std::vector<Cell>& cells() { return cells_; }
  int64_t offset() const { return offset_of(row_); }  // In the file, of the row's start and of its end.
  int64_t end_offset() const { return offset_of(std::min(at_, end_)); }
  const std::optional<Error>& problem() const { return problem_; }

 private:
  int64_t offset_of(const char* place) const { return block_offset_ + (place - start_); }
  char* end_of_field(char* from) const;
  bool take_quoted();

  CsvSyntax syntax_;
  char* start_;
  char* end_;
  char* at_;
  char* row_;
  int64_t block_offset_;
  std::vector<Cell> cells_;
  std::optional<Error> problem_;
};

}  // namespace tidegate
