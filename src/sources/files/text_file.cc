#include "sources/files/text_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/text.h"
#include "sources/values/json_tape.h"

namespace tidegate {
namespace {

constexpr size_t tail_bytes = size_t{64} << 10;
constexpr size_t block_bytes = size_t{1} << 20;
constexpr const char* encoding_hint = "set `encoding`, as in `encoding: windows-1250`, or save the file as UTF-8";

bool is_high(char byte) { return static_cast<unsigned char>(byte) >= 0x80; }

// Where `bytes` stop looking like a Western language in Windows-1252: at UTF-8, or a word of another script.
size_t western_length(std::string_view bytes) {
  for (const auto* at = bytes.begin(); (at = std::find_if(at, bytes.end(), is_high)) != bytes.end();) {
    const std::string_view run(at, std::find_if_not(at, bytes.end(), is_high));
    if (run.size() >= 4 || is_utf8(run)) return at - bytes.begin();
    at = run.end();
  }
  return bytes.size();
}

// Text in such an encoding is all but never valid UTF-8, unless it is ASCII.
bool has_one_byte_a_character(const std::string& encoding) {
  return std::ranges::any_of(std::array{"windows-125", "cp125", "iso-8859", "iso8859", "latin"},
                             [&](const char* family) { return lower(encoding).starts_with(family); });
}

}  // namespace

Block Block::of(std::string text, int64_t offset, bool is_last) {
  text.append(padding, '\n');
  return {std::move(text), offset, is_last};
}

class TextFile::Stream {
 public:
  static Result<Stream> open(const TextFile& file, TextRange range) {
    Stream stream(file, TG_TRY(ByteStream::open(file.bytes_)), range);
    if (!file.encoding_.empty()) stream.decoder_ = TG_TRY(TextDecoder::open(file.encoding_));
    if (file.can_seek_) stream.bytes_.confine(range.from, range.to);
    if (file.can_seek_) stream.at_ = range.from;
    return stream;
  }

  // False at the end.
  Result<bool> append_to(std::string& text) {
    if (failure_) return file_->blame(at_, *failure_);
    if (at_ >= range_.to) return false;
    std::string piece = TG_TRY(bytes_.next());
    if (piece.empty() && decoder_ && decoder_->is_within_a_character())
      return file_->wrong(at_, "the file ends within a character of " + file_->encoding_, encoding_hint);
    if (piece.empty()) return false;
    if (decoder_) piece = decode(piece);
    const int64_t size = std::ssize(piece);
    const int64_t from = std::clamp<int64_t>(range_.from - at_, 0, size);
    text.append(piece, from, std::min(range_.to - at_, size) - from);
    at_ += size;
    return true;
  }

 private:
  Stream(const TextFile& file, ByteStream bytes, TextRange range)
      : file_(&file), bytes_(std::move(bytes)), range_(range) {}

  // Gives the text up to a failure, which waits for the next call.
  std::string decode(std::string_view bytes) {
    const size_t sound = file_->guessed_ ? western_length(bytes) : bytes.size();
    std::string text;
    if (decoder_->append(bytes.substr(0, sound), text) && sound == bytes.size()) return text;
    failure_ = {.message = file_->guessed_ ? "the file is not UTF-8, and this line does not look like Windows-1252"
                                           : "this line is not " + file_->encoding_,
                .hint = encoding_hint};
    return text;
  }

  const TextFile* file_;
  ByteStream bytes_;
  TextRange range_;
  std::optional<TextDecoder> decoder_;
  std::optional<Error> failure_;
  int64_t at_ = 0;
};

Result<void> TextFile::find_encoding(const std::function<Result<void>()>& look) {
  ByteStream stream = TG_TRY(ByteStream::open(bytes_));
  const std::string first = TG_TRY(stream.is_compressed() ? stream.next() : bytes_.read(0, 4));
  const bool is_marked = first.starts_with(utf8_mark);
  const std::string wide = wide_encoding(first);
  const std::string said = encoding_;
  const bool is_open = (said.empty() || has_one_byte_a_character(said)) && wide.empty() && !is_marked;
  // A mark says more than a setting, which may be there for the table's other files. So does being valid UTF-8.
  if (is_open || is_marked || !wide.empty() || lower(encoding_) == "utf-8" || lower(encoding_) == "utf8")
    encoding_ = wide;
  can_seek_ = encoding_.empty() && !stream.is_compressed();
  Result<void> looked = look();
  if (!looked && met_other_bytes_ && is_open) {
    guessed_ = said.empty();
    encoding_ = guessed_ ? "windows-1252" : said;
    can_seek_ = false;
    looked = look();
  }
  checked_ = true;
  return looked;
}

Result<void> TextFile::check(const Block& block) const {
  if (checked_) return {};
  const std::string_view text = block.text();
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    return wrong(block.offset + static_cast<int64_t>(nul), "this line holds a NUL byte, so it is not text",
                 "narrow `path`, or set `encoding` if the file is UTF-16");
  }
  const size_t valid = valid_utf8_length(text);
  if (valid == text.size()) return {};
  met_other_bytes_ = true;
  return wrong(block.offset + static_cast<int64_t>(valid), "this line is not UTF-8", encoding_hint);
}

Result<Block> TextFile::start(size_t bytes) const {
  Stream stream = TG_TRY(Stream::open(*this, {}));
  std::string text;
  bool more = true;
  while (more && text.size() <= bytes) more = TG_TRY(stream.append_to(text));
  text.resize(utf8_prefix(text, bytes).size());
  Block block = Block::of(std::move(text), 0, !more);
  TG_TRY(check(block));
  return block;
}

Result<void> TextFile::for_each_block(TextRange range, const Cutter& cut, int threads,
                                      const std::function<Result<void>(Block&)>& visit) const {
  Stream stream = TG_TRY(Stream::open(*this, range));
  std::string rest;
  int64_t offset = range.from;
  const auto next = [&]() -> Result<Block> {
    // Looking twice as far each time keeps the work for a long record in proportion to it.
    for (size_t wanted = block_bytes / 2;; wanted = std::min(wanted * 2, longest_record + 1)) {
      rest.reserve(wanted + 2 * block_bytes);
      while (rest.size() < wanted + tail_bytes) {
        if (!TG_TRY(stream.append_to(rest))) return Block::of(std::move(rest), offset, true);
      }
      const size_t length = cut(std::string_view(rest).substr(0, rest.size() - tail_bytes));
      if (length == 0 && wanted > longest_record)
        return wrong(offset, "the record that starts here is longer than 64 MiB",
                     "look for a quote that is not closed");
      if (length == 0) continue;
      std::string text = std::exchange(rest, rest.substr(length));
      text.resize(length);
      return Block::of(std::move(text), std::exchange(offset, offset + static_cast<int64_t>(length)), false);
    }
  };

  std::mutex mutex;
  bool ended = false;
  std::optional<std::pair<int64_t, Error>> earliest;
  TG_TRY(parallel_for(threads, threads, [&](size_t) -> Result<void> {
    for (std::unique_lock lock(mutex); !ended && !earliest;) {
      const int64_t at = offset;
      Result<Block> block = next();
      ended = !block || block->is_last;
      lock.unlock();
      const Result<void> done =
          block.and_then([&](Block& one) { return check(one).and_then([&] { return visit(one); }); });
      lock.lock();
      if (!done && (!earliest || at < earliest->first)) earliest = {at, done.error()};
    }
    return {};
  }));
  return earliest ? std::unexpected(earliest->second) : Result<void>();
}

int64_t TextFile::line_of(int64_t offset) const {
  Result<Stream> stream = Stream::open(*this, {0, offset});
  if (!stream) return 0;
  int64_t feeds = 0;
  int64_t returns = 0;
  for (std::string text;; text.clear()) {
    const Result<bool> more = offset > 0 ? stream->append_to(text) : false;
    if (!more) return 0;
    if (!*more) return 1 + (feeds > 0 ? feeds : returns);
    feeds += std::ranges::count(text, '\n');
    returns += std::ranges::count(text, '\r');
    offset -= std::ssize(text);
  }
}

std::unexpected<Error> TextFile::blame(int64_t offset, Error error) const {
  return bytes_.blame(std::move(error), line_of(offset));
}

}  // namespace tidegate
