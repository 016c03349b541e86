#include "sources/mysql/charset.h"

#include "base/text.h"
#include "sources/mysql/bytes.h"

namespace tidegate::mysql {
namespace {

bool is_ascii(std::string_view text) {
  uint64_t all = 0;
  for (; text.size() >= 8; text.remove_prefix(8)) all |= little_endian(text.substr(0, 8));
  for (const char c : text) all |= static_cast<uint8_t>(c);
  return (all & 0x8080808080808080) == 0;
}

bool append_character(uint64_t code, std::string& out) {
  if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(more == 0 ? code : (0xFF80U >> more & 0xFF) | code >> (6 * more));
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  return true;
}

// Four bytes of GB 18030 count through the planes beyond the first. No other character set has them.
bool append_far_gb18030(std::string_view bytes, std::string& out) {
  if (bytes.size() < 4) return false;
  const auto at = [&](size_t i, unsigned first) { return static_cast<uint8_t>(bytes[i]) - first; };
  if (at(0, 0x90) > 0x53 || at(1, '0') > 9 || at(2, 0x81) > 125 || at(3, '0') > 9) return false;
  return append_character(0x10000 + ((at(0, 0x90) * 10 + at(1, '0')) * 126 + at(2, 0x81)) * 10 + at(3, '0'), out);
}

}  // namespace

std::optional<Charset> Charset::unicode(std::string_view name) {
  if (name.empty() || name == "binary" || name.starts_with("utf8")) return Charset(Form::utf8);
  if (name == "ucs2" || name == "utf16") return Charset(Form::utf16);
  if (name == "utf16le") return Charset(Form::utf16le);
  if (name == "utf32") return Charset(Form::utf32);
  return std::nullopt;
}

void Charset::add(std::string_view bytes, std::string_view utf8) {
  if (bytes.size() != 1) {
    multiple_[static_cast<uint32_t>(big_endian(bytes))] = utf8;
    return;
  }
  single_[static_cast<uint8_t>(bytes[0])] = utf8;
  if (bytes == utf8) ++ascii_kept_;
}

std::optional<std::string_view> Charset::to_utf8(std::string_view text, std::string& buffer) const {
  if ((form_ == Form::utf8 || ascii_kept_ == 128) && is_ascii(text)) return text;
  if (form_ == Form::utf8) return is_utf8(text) ? std::optional(text) : std::nullopt;
  buffer.clear();
  if (form_ == Form::table ? convert_by_table(text, buffer) : convert_wide(text, buffer)) return buffer;
  return std::nullopt;
}

bool Charset::convert_wide(std::string_view text, std::string& out) const {
  Bytes bytes(text);
  const auto unit = [&] {
    return form_ == Form::utf16le ? bytes.number(2) : big_endian(bytes.take(form_ == Form::utf32 ? 4 : 2));
  };
  while (!bytes.empty()) {
    uint64_t code = unit();
    if (form_ != Form::utf32 && code >> 10 == 0x36) {
      const uint64_t low = unit();
      if (low >> 10 != 0x37) return false;
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    if (!append_character(code, out)) return false;
  }
  return bytes.ok();
}

// No character starts with another, so the shortest that is known is the one.
bool Charset::convert_by_table(std::string_view text, std::string& out) const {
  while (!text.empty()) {
    const std::string* character = &single_[static_cast<uint8_t>(text[0])];
    size_t size = 1;
    while (character->empty() && size < 4 && size < text.size()) {
      const auto found = multiple_.find(static_cast<uint32_t>(big_endian(text.substr(0, ++size))));
      if (found != multiple_.end()) character = &found->second;
    }
    constexpr uint32_t first_of_four_bytes = 0x81308130;
    if (character->empty() && !(multiple_.contains(first_of_four_bytes) && append_far_gb18030(text, out))) return false;
    out += *character;
    text.remove_prefix(size);
  }
  return true;
}

}  // namespace tidegate::mysql
