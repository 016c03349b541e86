#pragma once

#include <cstdio>
#include <memory>
#include <span>

#include "base/types.h"

namespace arrow {
class Buffer;
}

namespace tidegate {

// Batches of one schema, parked in a temporary file that has no name and so never outlives us.
class Spill {
 public:
  struct Piece {
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  explicit Spill(Schema schema) : schema_(std::move(schema)) {}

  Result<Piece> put(const arrow::RecordBatch& batch);
  Result<Batch> get(Piece piece);

  // For what goes with them.
  Result<Piece> put_bytes(std::span<const std::byte> bytes);
  Result<std::shared_ptr<arrow::Buffer>> get_bytes(Piece piece);

 private:
  Schema schema_;
  std::shared_ptr<std::FILE> file_;  // Made at the first put.
  int64_t size_ = 0;
};

}  // namespace tidegate
