#pragma once

#include <map>
#include <vector>

#include "lake/file_writer.h"
#include "lake/spill.h"

namespace tidegate {

// Writes rows as data files of one partition each. However many partitions there are, it has one file open: the
// rows of the others wait in a temporary file until the end. For one thread.
class DataWriter {
 public:
  // `schema` has field ids. It holds up to `held_bytes` of rows before it sorts them out.
  DataWriter(iceberg::NewFiles& files, Schema schema, iceberg::PartitionSpec spec,
             int64_t held_bytes = int64_t{16} << 20);

  // As FileWriter's, for a table with no partitions.
  void use_threads(int threads);

  Result<void> write(const Batch& rows);

  // The files, now durable.
  Result<std::vector<iceberg::DataFile>> finish();

 private:
  struct Waiting {
    std::vector<uint32_t> held;  // Row numbers among the held rows.
    std::vector<Spill::Piece> parked;
  };
  using Partitions = std::map<iceberg::Partition, Waiting>;

  Result<void> sort_out(bool finishing);
  Result<void> open(Partitions::value_type& partition);
  Result<void> close();

  iceberg::NewFiles& files_;
  Schema schema_;
  iceberg::PartitionSpec spec_;
  std::vector<int> sources_;  // The column of each partition field.
  int64_t most_held_bytes_;

  std::vector<Batch> held_;
  int64_t held_bytes_ = 0;
  uint32_t held_rows_ = 0;
  Partitions partitions_;
  Spill spill_;

  std::unique_ptr<FileWriter> writer_;
  iceberg::Partition open_partition_;
  std::vector<iceberg::DataFile> finished_;
};

}  // namespace tidegate
