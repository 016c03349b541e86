#include "project/text_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "base/encoding.h"
#include "base/text.h"

namespace tidegate {
namespace {

constexpr size_t most_bytes = size_t{8} << 20;

// As they are, if they are not text of that encoding.
std::string decoded(const std::string& bytes, const std::string& encoding) {
  Result<TextDecoder> decoder = TextDecoder::open(encoding);
  std::string text;
  return decoder && decoder->append(bytes, text) && !decoder->is_within_a_character() ? text : bytes;
}

// A file that is UTF-8 in part has been pasted together, and would be garbled whichever way it was read.
bool is_windows_text(std::string_view bytes) {
  const auto is_wide_utf8 = [](std::string_view line) {
    return is_utf8(line) && std::ranges::any_of(line, [](unsigned char c) { return c >= 0x80; });
  };
  return !is_utf8(bytes) && !bytes.starts_with(utf8_mark) && std::ranges::none_of(split(bytes, '\n'), is_wide_utf8);
}

}  // namespace

Result<std::string> read_text_file(const std::string& path, const std::string& shown) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (std::string block(65536, '\0'); file && bytes.size() <= most_bytes;) {
    bytes.append(block, 0, file.read(block.data(), std::ssize(block)).gcount());
  }
  if (bytes.size() > most_bytes) {
    return fail(ErrorKind::config, fmt::format("{} is larger than 8 MiB", shown), "is this the right file?");
  }
  if (!file.eof()) {
    return fail(ErrorKind::config, fmt::format("cannot read {}: {}", shown, std::generic_category().message(errno)),
                "check that it is a file that this user may read");
  }
  if (const std::string encoding = wide_encoding(bytes); !encoding.empty()) {
    bytes = decoded(bytes, encoding);
  } else if (is_windows_text(bytes)) {
    bytes = decoded(bytes, "WINDOWS-1252");
  }
  if (bytes.starts_with(utf8_mark)) bytes.erase(0, utf8_mark.size());

  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r') {
      text += bytes[i];
    } else if (bytes[i + 1] != '\n') {
      text += '\n';
    }
  }
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (is_utf8(line) && !line.contains('\0')) continue;
    return fail(ErrorKind::config, fmt::format("{}:{}: this line is not UTF-8 text", shown, number),
                "save the file with the encoding UTF-8");
  }
  return text;
}

}  // namespace tidegate
