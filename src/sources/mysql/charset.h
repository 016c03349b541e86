#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace tidegate::mysql {

// Turns text in one of the server's character sets into UTF-8. The binary log has text as it is stored, and the
// server's own conversion would put "?" for what it cannot convert, so rows that are copied come this way too.
class Charset {
 public:
  // Nothing unless `name` is a form of Unicode.
  static std::optional<Charset> unicode(std::string_view name);

  // Any other starts empty, and is told each of its characters, of at most four bytes.
  Charset() = default;
  void add(std::string_view bytes, std::string_view utf8);

  // `text` itself, or a view of `buffer`. Nothing if some of it is no character.
  std::optional<std::string_view> to_utf8(std::string_view text, std::string& buffer) const;

 private:
  enum class Form { table, utf8, utf16, utf16le, utf32 };

  explicit Charset(Form form) : form_(form) {}

  bool convert_wide(std::string_view text, std::string& out) const;
  bool convert_by_table(std::string_view text, std::string& out) const;

  Form form_ = Form::table;
  std::array<std::string, 256> single_;
  std::unordered_map<uint32_t, std::string> multiple_;
  int ascii_kept_ = 0;  // How many of the first 128 bytes mean what they do in ASCII.
};

}  // namespace tidegate::mysql
