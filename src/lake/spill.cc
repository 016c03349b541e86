#include "lake/spill.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/arrow_result.h"

namespace tidegate {
namespace {

std::unexpected<Error> disk_error() {
  return fail("cannot use a temporary file for rows that must wait: " + std::generic_category().message(errno),
              "free some space in TMPDIR, or set it to another folder");
}

}  // namespace

Result<Spill::Piece> Spill::put(const arrow::RecordBatch& batch) {
  auto options = arrow::ipc::IpcWriteOptions::Defaults();
  options.use_threads = false;
  const auto bytes = TG_TRY(checked(arrow::ipc::SerializeRecordBatch(batch, options)));
  return put_bytes({bytes->data_as<std::byte>(), static_cast<size_t>(bytes->size())});
}

Result<Spill::Piece> Spill::put_bytes(std::span<const std::byte> bytes) {
  if (!file_) {
    std::string name = std::filesystem::temp_directory_path() / "tidegate-XXXXXX";
    const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
    std::FILE* file = descriptor >= 0 && ::unlink(name.c_str()) == 0 ? ::fdopen(descriptor, "w+") : nullptr;
    if (file == nullptr) return disk_error();
    file_.reset(file, std::fclose);
  }
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) return disk_error();
  return Piece{std::exchange(size_, size_ + std::ssize(bytes)), std::ssize(bytes)};
}

Result<std::shared_ptr<arrow::Buffer>> Spill::get_bytes(Piece piece) {
  std::shared_ptr<arrow::Buffer> bytes = TG_TRY(checked(arrow::AllocateBuffer(piece.bytes)));
  if (std::fflush(file_.get()) != 0 ||
      ::pread(::fileno(file_.get()), bytes->mutable_data(), piece.bytes, piece.offset) != piece.bytes) {
    return disk_error();
  }
  return bytes;
}

Result<Batch> Spill::get(Piece piece) {
  const std::shared_ptr<arrow::Buffer> bytes = TG_TRY(get_bytes(piece));
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  arrow::io::BufferReader reader(bytes);
  return checked(arrow::ipc::ReadRecordBatch(schema_, nullptr, options, &reader));
}

}  // namespace tidegate
