#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/types.h"
#include "iceberg/manifest.h"
#include "iceberg/table_io.h"
#include "lake/values.h"

namespace arrow {
class Field;
}
namespace parquet::arrow {
class FileReader;
}

namespace tidegate {

// One Parquet file of a table, read by row group and field id. For one thread at a time.
// One that is missing or corrupt is ErrorKind::damaged.
class DataFileReader {
 public:
  static Result<std::unique_ptr<DataFileReader>> open(const iceberg::TableFolder& folder,
                                                      const iceberg::DataFile& file);
  ~DataFileReader();

  int groups() const { return static_cast<int>(starts_.size()) - 1; }
  int64_t first_row(int group) const { return starts_[group]; }
  int64_t rows(int group) const { return starts_[group + 1] - starts_[group]; }

  Bounds bounds(int group, const arrow::Field& field) const;

  // Fetches these columns of these row groups at once for the reads that follow, if they are small.
  Result<void> fetch_ahead(const std::vector<int>& groups, const std::vector<const arrow::Field*>& fields);

  // With the type of `field`. All NULL if the file has no such column.
  Result<std::shared_ptr<arrow::Array>> read(int group, const arrow::Field& field);

  // All columns of `schema`, with one request to the store.
  Result<Batch> read_all(int group, const Schema& schema);

 private:
  class Bytes;

  DataFileReader() = default;
  template <typename Body>
  std::invoke_result_t<Body> reading(const Body& body) const;

  std::string uri_;
  std::shared_ptr<Bytes> bytes_;
  std::unique_ptr<parquet::arrow::FileReader> parquet_;
  std::vector<int64_t> starts_{0};
  std::map<int, int> index_by_id_;
};

}  // namespace tidegate
