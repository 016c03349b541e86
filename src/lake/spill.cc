#include "lake/spill.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>

#include "base/arrow_result.h"

namespace tidegate {

Result<Spill::Piece> Spill::put(const arrow::RecordBatch& batch) {
  auto options = arrow::ipc::IpcWriteOptions::Defaults();
  options.use_threads = false;
  const auto bytes = TG_TRY(checked(arrow::ipc::SerializeRecordBatch(batch, options)));
  return put_bytes({bytes->data_as<std::byte>(), static_cast<size_t>(bytes->size())});
}

Result<Spill::Piece> Spill::put_bytes(std::span<const std::byte> bytes) {
  const int64_t offset = file_->reserve(std::ssize(bytes));
  TG_TRY(file_->write(offset, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  return Piece{offset, std::ssize(bytes)};
}

Result<std::shared_ptr<arrow::Buffer>> Spill::get_bytes(Piece piece) const {
  std::shared_ptr<arrow::Buffer> bytes = TG_TRY(checked(arrow::AllocateBuffer(piece.bytes)));
  TG_TRY(file_->read(piece.offset, {bytes->mutable_data_as<char>(), static_cast<size_t>(piece.bytes)}));
  return bytes;
}

Result<Batch> Spill::get(Piece piece, const Schema& schema) const {
  const std::shared_ptr<arrow::Buffer> bytes = TG_TRY(get_bytes(piece));
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  arrow::io::BufferReader reader(bytes);
  return checked(arrow::ipc::ReadRecordBatch(schema, nullptr, options, &reader));
}

}  // namespace tidegate
