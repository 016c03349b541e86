#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "sources/files/file_bytes.h"

namespace tidegate {

inline constexpr size_t longest_record = size_t{64} << 20;

// Offsets in the text of a file, once it is decompressed and in UTF-8.
struct TextRange {
  int64_t from = 0;
  int64_t to = INT64_MAX;
};

// Whole records. The text may be changed, and is followed by a line break and by bytes that may be read.
struct Block {
  static constexpr size_t padding = 64;

  std::string bytes;
  int64_t offset = 0;
  bool is_last = false;  // That of a range that is open at its end has the text's last 64 KiB.

  std::string_view text() const { return std::string_view(bytes).substr(0, bytes.size() - padding); }
  static Block of(std::string text, int64_t offset = 0, bool is_last = true);
};

// How many bytes at the start of a text are whole records.
using Cutter = std::function<size_t(std::string_view)>;

// A file of text in any encoding. Threads may share it.
class TextFile {
 public:
  // With no `encoding` it is UTF-16 or UTF-32 if it starts so, or else UTF-8, or else Windows-1252.
  TextFile(FileBytes bytes, std::string encoding) : bytes_(std::move(bytes)), encoding_(std::move(encoding)) {}

  // Calls `look`, which reads all of the text, and calls it again if that turns out not to be UTF-8.
  Result<void> find_encoding(const std::function<Result<void>()>& look);
  bool encoding_is_guessed() const { return guessed_; }

  // Whether a range can be read without all that comes before it.
  bool can_seek() const { return can_seek_; }

  // The first `bytes` or fewer, which end between two characters but may end within a record.
  Result<Block> start(size_t bytes) const;

  // With one thread, in order.
  Result<void> for_each_block(TextRange range, const Cutter& cut, int threads,
                              const std::function<Result<void>(Block&)>& visit) const;

  // Puts the file's name and the line of `offset` before a failure.
  std::unexpected<Error> blame(int64_t offset, Error error) const;
  std::unexpected<Error> wrong(int64_t offset, std::string message, std::string hint) const {
    return blame(offset, {.message = std::move(message), .hint = std::move(hint)});
  }

 private:
  class Stream;

  Result<void> check(const Block& block) const;
  int64_t line_of(int64_t offset) const;  // 0 if the file can no longer be read.

  FileBytes bytes_;
  std::string encoding_;
  bool guessed_ = false;
  bool can_seek_ = false;
  bool checked_ = false;
  mutable std::atomic<bool> met_other_bytes_ = false;
};

}  // namespace tidegate
