#pragma once

#include <memory>
#include <vector>

#include "base/types.h"
#include "iceberg/manifest.h"
#include "iceberg/table_io.h"

namespace arrow::internal {
class ThreadPool;
}
namespace parquet::arrow {
class FileWriter;
}

namespace tidegate {

inline constexpr int64_t target_file_bytes = int64_t{256} << 20;

// Streams batches into new Parquet files of a table, holding at most one row group in memory.
class FileWriter {
 public:
  // `schema` has field ids. A file is ended, and another begun, once it has `target_bytes`.
  FileWriter(iceberg::NewFiles& files, Schema schema, std::string suffix = ".parquet",
             int64_t target_bytes = target_file_bytes);
  ~FileWriter();

  // Has so many threads encode the columns of large batches. Call it before the first write.
  void use_threads(int threads) { threads_ = threads; }

  Result<void> write(const Batch& batch);

  // The files, now durable. None if no row was written.
  Result<std::vector<iceberg::DataFile>> finish();

 private:
  Result<void> open(const arrow::RecordBatch& sample);
  Result<void> append(const Batch& batch);
  Result<void> close();

  iceberg::NewFiles& files_;
  Schema schema_;
  std::string suffix_;
  int64_t target_bytes_;
  int threads_ = 1;
  std::shared_ptr<arrow::internal::ThreadPool> encoders_;  // Null until they are worth starting.
  std::vector<iceberg::DataFile> finished_;

  // The open file.
  std::string uri_;
  std::shared_ptr<arrow::io::OutputStream> stream_;
  std::unique_ptr<parquet::arrow::FileWriter> parquet_;
  int64_t group_bytes_ = 0;
};

}  // namespace tidegate
