#pragma once

#include <map>
#include <memory>

#include "sources/files/file_bytes.h"
#include "sources/values/value_rows.h"

namespace tidegate {

// What a look at every value of a file has found.
struct Survey {
  Evidence columns;
  std::map<std::string, Error> doubts;   // By column: why it can be read only as text.
  std::map<std::string, Error> guesses;  // The same, if the column's other files have decimal commas.
  int64_t header_line = 0;               // Unless 0, the names are from a line that may have been a row.
  int64_t rows = 0;
  size_t parts = 1;  // That can be read at the same time.
  Names warnings;
};

// One file of any format. Text is read twice, because types have to be known before the first row is written.
// Failures name the file, and the line if it has lines.
class FileReader {
 public:
  virtual ~FileReader() = default;

  // `known` are the columns that the table has so far.
  virtual Result<Survey> survey(const Names& known, int threads) = 0;

  // `columns` are for the survey's, in their order. Threads may read different parts.
  virtual Result<ReadStats> read(size_t part, const std::vector<Destination>& columns,
                                 const VisitBatch& take) const = 0;
};

// `spec` must outlive it.
Result<std::unique_ptr<FileReader>> open_file(const FileBytes& file, const TableSpec& spec);

// By its extension, beneath that of its compression.
std::optional<FileFormat> format_named(std::string_view path);
std::string_view stem_of(std::string_view path);

}  // namespace tidegate
