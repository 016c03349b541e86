#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "base/types.h"

// CSV that a spreadsheet can open safely: text that it would run as a formula gets a leading apostrophe.
namespace tidegate {

std::string csv_table(std::vector<Names> rows);

// A query's rows, a line at a time. NULL is an empty field, and empty text is "".
class CsvLines {
 public:
  explicit CsvLines(bool guards = true) : guards_(guards) {}

  std::string header(const Names& names);
  std::string line(const arrow::RecordBatch& batch, int64_t row);

  int64_t guarded() const { return guarded_; }  // How many values have got an apostrophe.

 private:
  std::string text_field(const std::string& text);

  bool guards_;
  int64_t guarded_ = 0;
};

}  // namespace tidegate
