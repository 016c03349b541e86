#include "base/packed.h"

#include <arrow/util/compression.h>
#include <fmt/format.h>

#include "base/arrow_result.h"
#include "base/json.h"
#include "base/text.h"

namespace tidegate {
namespace {

constexpr int64_t most_bytes = int64_t{16} << 30;

const uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }

}  // namespace

Result<std::string> pack(std::string_view mark, int version, std::string_view text) {
  const auto codec = TG_TRY(checked(arrow::util::Codec::Create(arrow::Compression::ZSTD)));
  std::string packed(codec->MaxCompressedLen(std::ssize(text), bytes_of(text)), '\0');
  packed.resize(TG_TRY(checked(codec->Compress(std::ssize(text), bytes_of(text), std::ssize(packed),
                                               reinterpret_cast<uint8_t*>(packed.data())))));
  return fmt::format("{} {} {} {}\n", mark, version, text.size(), digest(text)) + packed;
}

Result<std::string> unpack(std::string_view mark, int known, std::string_view bytes) {
  const auto damaged = [] { return fail(ErrorKind::damaged, "it is damaged"); };
  const size_t end = bytes.find('\n');
  const std::vector<std::string_view> words = split(bytes.substr(0, end), ' ');
  if (end == std::string_view::npos || words.size() < 2 || words[0] != mark) return damaged();
  TG_TRY(check_version({{"version", parse_integer(words[1]).value_or(0)}}, known));
  const int64_t size = words.size() == 4 ? parse_integer(words[2]).value_or(-1) : -1;
  if (size < 0 || size > most_bytes) return damaged();
  bytes.remove_prefix(end + 1);
  std::string text(size, '\0');
  const auto codec = TG_TRY(checked(arrow::util::Codec::Create(arrow::Compression::ZSTD)));
  const auto done =
      codec->Decompress(std::ssize(bytes), bytes_of(bytes), size, reinterpret_cast<uint8_t*>(text.data()));
  if (!done.ok() || digest(text) != words[3]) return damaged();
  return text;
}

}  // namespace tidegate
