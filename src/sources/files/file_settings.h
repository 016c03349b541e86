#pragma once

#include <optional>
#include <string>

#include "base/text.h"

namespace tidegate {

enum class FileFormat { csv, json, parquet };
enum class DateOrder { dmy, mdy, ymd };

inline constexpr const char* file_column = "_tg_file";

// How to read a table's files. What is not set is found out from each file.
struct FileSettings {
  std::string path;  // A glob. Empty for the files that the table's name stands for.
  std::optional<FileFormat> format;
  std::string encoding;
  std::optional<char> delimiter;
  std::optional<char> quote = '"';
  std::optional<char> escape;  // Makes a quote or an escape that follows it stand for itself.
  std::optional<int64_t> skip_rows;
  std::optional<int64_t> skip_footer;
  std::optional<bool> header;
  Names names;  // Of the columns of files that have no header.
  std::optional<int64_t> header_rows;
  bool pad_rows = false;
  std::optional<char> decimal;
  std::optional<DateOrder> date_order;
  std::optional<Names> null_values;
};

}  // namespace tidegate
