#pragma once

#include <vector>

#include "sources/mysql/value_writer.h"
#include "sources/row_query.h"

namespace tidegate::mysql {

// Decodes the result of a prepared statement. Unlike the text protocol, that has every bit of a FLOAT.
class RowDecoder {
 public:
  // `query` and `sink` must outlive it. There is one of `types` for each of the query's columns.
  RowDecoder(const RowQuery& query, const std::vector<ColumnType>& types, Sink& sink);
  RowDecoder(const RowDecoder&) = delete;
  RowDecoder& operator=(const RowDecoder&) = delete;

  // Takes the packets that define the columns. A later call overrides an earlier one.
  Result<void> describe(const Names& definitions);

  Result<void> take(std::string_view packet);
  Result<ReadStats> finish() { return rows_.finish(); }

  // How a value is sent.
  enum class Form : uint8_t { integer, natural, float32, float64, decimal, civil, time, bytes };
  struct Wire {
    Form form = Form::bytes;
    uint8_t size = 0;  // 0 if each value says.
  };

 private:
  std::string name_row(std::string_view packet) const;

  const RowQuery& query_;
  RowCollector rows_;
  std::vector<ValueWriter> writers_;
  std::vector<Wire> wires_;
};

}  // namespace tidegate::mysql
