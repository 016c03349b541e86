#include "sources/mysql/compression.h"

#include <arrow/util/compression.h>
#include <zlib.h>

#include <algorithm>

#include "base/arrow_result.h"
#include "base/interrupt.h"
#include "sources/mysql/event.h"

namespace tidegate::mysql {
namespace {

// Buffers grow by what has really been unpacked, never by a size that the bytes claim.
constexpr size_t step = size_t{128} << 10;

// Hands on the whole events at the front of `bytes`, and returns how much they took.
Result<size_t> take_events(std::string_view bytes, const std::function<Result<void>(std::string_view)>& take) {
  size_t taken = 0;
  while (const auto header = EventHeader::of(bytes.substr(taken))) {
    if (header->size < EventHeader::length || header->size > largest_event) {
      return damaged_event("a compressed transaction with an event of an impossible size");
    }
    if (header->size > bytes.size() - taken) break;
    TG_TRY(take(bytes.substr(taken, header->size)));
    taken += header->size;
  }
  return taken;
}

// Returns whether it ended with a whole event.
Result<bool> unpack_zstd(std::string_view input, const std::function<Result<void>(std::string_view)>& take) {
  const auto codec = TG_TRY(checked(arrow::util::Codec::Create(arrow::Compression::ZSTD)));
  const auto stream = TG_TRY(checked(codec->MakeDecompressor()));
  std::string plain;
  while (true) {
    TG_TRY(check_interrupt());
    const size_t held = plain.size();
    plain.resize(held + step);
    const auto done = stream->Decompress(std::ssize(input), reinterpret_cast<const uint8_t*>(input.data()), step,
                                         reinterpret_cast<uint8_t*>(plain.data() + held));
    if (!done.ok()) return false;
    input.remove_prefix(done->bytes_read);
    plain.resize(held + done->bytes_written);
    plain.erase(0, TG_TRY(take_events(plain, take)));
    if (stream->IsFinished() && input.empty()) return plain.empty();
    if (done->bytes_read == 0 && done->bytes_written == 0) return false;
  }
}

}  // namespace

// The first byte says whether zlib's own header is left out, and how many bytes the plain size takes.
bool inflate_mariadb(std::string_view bytes, std::string& plain) {
  Bytes header(bytes);
  const uint8_t first = header.byte();
  const uint64_t size = big_endian(header.take(first & 7));
  z_stream stream{};
  if (!header.ok() || first >> 4 != 8 || size > largest_event) return false;
  if (inflateInit2(&stream, (first & 8) != 0 ? -MAX_WBITS : MAX_WBITS) != Z_OK) return false;
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(header.rest().data()));
  stream.avail_in = static_cast<uInt>(header.rest().size());
  int status = Z_OK;
  while (status == Z_OK && stream.total_out <= size) {
    stream.avail_out = static_cast<uInt>(std::min(step, size + 1 - stream.total_out));
    plain.resize(stream.total_out + stream.avail_out);
    stream.next_out = reinterpret_cast<Bytef*>(plain.data() + stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  plain.resize(stream.total_out);
  inflateEnd(&stream);
  return status == Z_STREAM_END && plain.size() == size;
}

Result<void> unpack_transaction(std::string_view body, const std::function<Result<void>(std::string_view)>& take) {
  constexpr uint64_t method_field = 2;
  constexpr uint64_t zstd = 0;
  constexpr uint64_t uncompressed = 255;
  Bytes bytes(body);
  std::optional<uint64_t> method;
  while (const uint64_t field = bytes.packed()) {
    Bytes value(bytes.packed_string());
    if (field == method_field) method = value.packed();
  }
  const std::string_view rest = bytes.rest();
  if (bytes.ok() && method == zstd && TG_TRY(unpack_zstd(rest, take))) return {};
  if (bytes.ok() && method == uncompressed && TG_TRY(take_events(rest, take)) == rest.size()) return {};
  return damaged_event("a compressed transaction that cannot be unpacked");
}

}  // namespace tidegate::mysql
