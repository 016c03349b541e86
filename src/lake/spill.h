#pragma once

#include <memory>
#include <span>

#include "base/scratch_file.h"
#include "base/types.h"

namespace arrow {
class Buffer;
}

namespace tidegate {

// Batches, parked in a temporary file. One thread may get while another puts.
class Spill {
 public:
  struct Piece {
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  explicit Spill(Schema schema) : schema_(std::move(schema)) {}

  Result<Piece> put(const arrow::RecordBatch& batch);
  Result<Batch> get(Piece piece) const { return get(piece, schema_); }
  Result<Batch> get(Piece piece, const Schema& schema) const;  // For a batch that had another.

  // For what goes with them.
  Result<Piece> put_bytes(std::span<const std::byte> bytes);
  Result<std::shared_ptr<arrow::Buffer>> get_bytes(Piece piece) const;

 private:
  Schema schema_;
  std::shared_ptr<ScratchFile> file_ = std::make_shared<ScratchFile>();
};

}  // namespace tidegate
