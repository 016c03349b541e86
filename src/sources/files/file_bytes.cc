#include "sources/files/file_bytes.h"

#include <arrow/util/compression.h>
#include <fmt/format.h>
#include <xxhash.h>

#include "base/arrow_result.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace tidegate {
namespace {

using namespace std::string_view_literals;

constexpr int64_t piece_bytes = int64_t{1} << 20;
constexpr int64_t any_expansion_up_to = int64_t{256} << 20;
constexpr int64_t most_expansion = 500;

// What a file is that starts so, if it is of a kind that we do not read.
std::string_view foreign_kind(std::string_view start) {
  if (start.starts_with("PK\3\4")) return "a ZIP archive or an Excel workbook";
  if (start.starts_with("\xD0\xCF\x11\xE0")) return "an Excel workbook";
  if (start.starts_with("BZh") && start.substr(3).contains("1AY&SY")) return "compressed with bzip2";
  if (start.starts_with("\xFD\x37zXZ")) return "compressed with xz";
  if (start.starts_with("SQLite format 3")) return "a SQLite database";
  return "";
}

}  // namespace

Result<std::string> FileBytes::fetch(const std::shared_ptr<ScratchFile>& cache) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(hash.get());
  const int64_t start = cache ? cache->reserve(size_) : 0;
  for (int64_t at = 0; at < size_; at += step()) {
    const std::string bytes = TG_TRY(read(at, step()));
    XXH3_128bits_update(hash.get(), bytes.data(), bytes.size());
    if (cache) TG_TRY(cache->write(start + at, bytes));
  }
  copy_ = cache;
  copy_at_ = start;
  const XXH128_hash_t sum = XXH3_128bits_digest(hash.get());
  return fmt::format("{:016x}{:016x}", sum.high64, sum.low64);
}

Result<std::string> FileBytes::read(int64_t offset, int64_t length) const {
  TG_TRY(check_interrupt());
  length = std::min(length, size_ - offset);
  if (length <= 0) return "";
  if (copy_) {
    std::string bytes(length, '\0');
    TG_TRY(copy_->read(copy_at_ + offset, bytes));
    return bytes;
  }
  Result<std::string> bytes = store_->read_version(object_, offset, length);
  if (bytes ? std::ssize(*bytes) == length : bytes.error().kind != ErrorKind::not_found) return bytes;
  return fail(ErrorKind::conflict, "it has changed");
}

Result<FileBytes> FileBytes::unpacked() const {
  ByteStream stream = TG_TRY(ByteStream::open(*this));
  FileBytes plain = *this;
  if (!stream.is_compressed()) return plain;
  plain.copy_ = std::make_shared<ScratchFile>();
  plain.copy_at_ = 0;
  for (std::string piece = TG_TRY(stream.next()); !piece.empty(); piece = TG_TRY(stream.next()))
    TG_TRY(plain.copy_->write(plain.copy_->reserve(std::ssize(piece)), piece));
  plain.size_ = plain.copy_->size();
  return plain;
}

std::unexpected<Error> FileBytes::blame(Error error, int64_t line) const {
  const std::string name = printable(path()) + ":";
  if (!error.message.starts_with(name))
    error.message = fmt::format("{}{} {}", name, line > 0 ? fmt::format("{}:", line) : "", error.message);
  return std::unexpected(std::move(error));
}

Result<ByteStream> ByteStream::open(const FileBytes& file) {
  ByteStream stream(file);
  const std::string start = TG_TRY(file.read(0, 16));
  if (const std::string_view kind = foreign_kind(start); !kind.empty()) {
    return fail(fmt::format("it is {}", kind),
                "save it as CSV, JSON or Parquet, plain or with gzip or zstd; or narrow `path`");
  }
  const bool is_zstd = start.starts_with("\x28\xB5\x2F\xFD") || start.starts_with("\x50\x2A\x4D\x18");
  if (!is_zstd && !start.starts_with("\x1F\x8B")) return stream;
  const auto codec =
      TG_TRY(checked(arrow::util::Codec::Create(is_zstd ? arrow::Compression::ZSTD : arrow::Compression::GZIP)));
  stream.unpacker_ = TG_TRY(checked(codec->MakeDecompressor()));
  return stream;
}

void ByteStream::confine(int64_t from, int64_t to) {
  at_ = from;
  end_ = std::min(end_, to);
}

Result<std::string> ByteStream::next_stored() {
  std::string bytes = TG_TRY(file_->read(at_, std::min(file_->step(), end_ - at_)));
  at_ += std::ssize(bytes);
  return bytes;
}

Result<std::string> ByteStream::next() {
  if (!unpacker_) return next_stored();
  constexpr const char* hint = "copy it again, or wait until it has been written";
  std::string piece(std::min(piece_bytes, file_->size() * 16), '\0');
  while (true) {
    if (used_ == packed_.size()) {
      packed_ = TG_TRY(next_stored());
      used_ = 0;
    }
    if (unpacker_->IsFinished()) {
      if (packed_.empty()) return "";
      TG_TRY(checked(unpacker_->Reset()));  // Compressed files may be joined end to end.
    }
    const auto done = unpacker_->Decompress(std::ssize(packed_) - static_cast<int64_t>(used_),
                                            reinterpret_cast<const uint8_t*>(packed_.data()) + used_, std::ssize(piece),
                                            reinterpret_cast<uint8_t*>(piece.data()));
    if (!done.ok()) return fail("it cannot be decompressed: " + done.status().message(), hint);
    used_ += done->bytes_read;
    unpacked_ += done->bytes_written;
    if (unpacked_ > std::max(any_expansion_up_to, most_expansion * file_->size())) {
      return fail(fmt::format("it decompresses to more than 256 MiB and {} times its size", most_expansion),
                  "if it is meant to, decompress it first");
    }
    if (done->bytes_written > 0) return std::move(piece).substr(0, done->bytes_written);
    if (done->bytes_read == 0 && !unpacker_->IsFinished()) return fail("its compressed data is cut short", hint);
  }
}

}  // namespace tidegate
