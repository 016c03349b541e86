#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tidegate {

// Turns text of any encoding that iconv knows into UTF-8, a piece at a time.
class TextDecoder {
 public:
  static Result<TextDecoder> open(const std::string& encoding);

  // A character may be split between two calls. False at bytes that are none, with `text` filled up to them.
  bool append(std::string_view bytes, std::string& text);

  bool is_within_a_character() const { return !pending_.empty(); }

 private:
  std::shared_ptr<void> converter_;
  std::string pending_;
};

// "UTF-16LE" and the like, by the byte-order mark or the zero bytes at a text's start. Else empty.
std::string wide_encoding(std::string_view start);

inline constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

}  // namespace tidegate
