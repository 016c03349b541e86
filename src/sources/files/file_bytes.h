#pragma once

#include <memory>
#include <string>

#include "base/scratch_file.h"
#include "store/store.h"

namespace arrow::util {
class Decompressor;
}

namespace tidegate {

// One version of a file. Once it has been written again, reading fails with ErrorKind::conflict. Threads may share it.
class FileBytes {
 public:
  // `store` must outlive it.
  FileBytes(Store& store, Object object) : store_(&store), object_(std::move(object)), size_(object_.bytes) {}

  const std::string& path() const { return object_.path; }
  int64_t size() const { return size_; }

  // How much to read at a time.
  int64_t step() const { return copy_ || store_->is_local() ? int64_t{1} << 20 : int64_t{16} << 20; }

  // Reads all of it, for a digest of its bytes. With a `cache` it is read from there from now on.
  Result<std::string> fetch(const std::shared_ptr<ScratchFile>& cache);

  Result<std::string> read(int64_t offset, int64_t length) const;

  // Itself or, if it is compressed, what it holds.
  Result<FileBytes> unpacked() const;

  // Puts the file's name, and `line` unless it is 0, before a failure.
  std::unexpected<Error> blame(Error error, int64_t line = 0) const;

 private:
  Store* store_;
  Object object_;
  int64_t size_;
  std::shared_ptr<ScratchFile> copy_;
  int64_t copy_at_ = 0;
};

// What a file holds, a piece at a time: decompressed, if its first bytes are those of gzip or zstd.
class ByteStream {
 public:
  // `file` must outlive it.
  static Result<ByteStream> open(const FileBytes& file);

  bool is_compressed() const { return unpacker_ != nullptr; }

  // For a file that is not: reads just these bytes.
  void confine(int64_t from, int64_t to);

  // Empty at the end.
  Result<std::string> next();

 private:
  explicit ByteStream(const FileBytes& file) : file_(&file), end_(file.size()) {}

  Result<std::string> next_stored();

  const FileBytes* file_;
  int64_t at_ = 0;
  int64_t end_;
  std::shared_ptr<arrow::util::Decompressor> unpacker_;
  std::string packed_;
  size_t used_ = 0;  // Of `packed_`.
  int64_t unpacked_ = 0;
};

}  // namespace tidegate
