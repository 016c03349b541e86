#include "base/encoding.h"

#include <iconv.h>

#include <cerrno>
#include <cstdint>

#include "base/text.h"

namespace tidegate {

Result<TextDecoder> TextDecoder::open(const std::string& encoding) {
  // A slash would bring in iconv's options, which drop or replace characters.
  const bool is_name = !encoding.empty() && !encoding.contains('/');
  void* converter = is_name ? iconv_open("UTF-8", encoding.c_str()) : nullptr;
  if (!is_name || reinterpret_cast<intptr_t>(converter) == -1) {
    return fail(ErrorKind::config, "unknown encoding " + quote(encoding),
                "write one such as utf-8, utf-16le, windows-1252, iso-8859-2 or shift_jis");
  }
  TextDecoder decoder;
  decoder.converter_.reset(converter, iconv_close);
  return decoder;
}

bool TextDecoder::append(std::string_view bytes, std::string& text) {
  pending_ += bytes;
  char* in = pending_.data();
  size_t in_left = pending_.size();
  int error = E2BIG;
  while (error == E2BIG) {
    size_t out_left = in_left * 2 + 16;
    text.resize(text.size() + out_left);
    char* out = text.data() + text.size() - out_left;
    error = iconv(converter_.get(), &in, &in_left, &out, &out_left) == SIZE_MAX ? errno : 0;
    text.resize(text.size() - out_left);
  }
  pending_.erase(0, pending_.size() - in_left);
  return error != EILSEQ;
}

std::string wide_encoding(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (start.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (start.starts_with("\xFE\xFF")) return "UTF-16BE";
  if (start.size() < 4) return "";
  if (start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0) return "UTF-16LE";
  if (start[0] == 0 && start[1] != 0 && start[2] == 0 && start[3] != 0) return "UTF-16BE";
  return "";
}

}  // namespace tidegate
