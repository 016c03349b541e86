#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tidegate {

// As ==, which for names costs more in calling memcmp than in comparing.
[[gnu::always_inline]] inline bool is_same_name(std::string_view a, std::string_view b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  const auto ends_match = [&] [[gnu::always_inline]] (size_t width) {
    return std::memcmp(a.data(), b.data(), width) == 0 &&
           std::memcmp(a.data() + size - width, b.data() + size - width, width) == 0;
  };
  if (size >= 8) return size <= 16 ? ends_match(8) : size <= 32 ? ends_match(16) : a == b;
  return size >= 4 ? ends_match(4) : size >= 2 ? ends_match(2) : a == b;
}

// One value of a JSON text. Its members follow it in memory. A number is kept as it was written.
struct JsonValue {
  enum class Kind : uint8_t { null, boolean, number, string, object, list };

  class Iterator {
   public:
    explicit Iterator(const JsonValue* at) : at_(at) {}
    const JsonValue& operator*() const { return *at_; }
    void operator++() { at_ += at_->size; }
    bool operator==(const Iterator&) const = default;

   private:
    const JsonValue* at_;
  };

  Kind kind = Kind::null;
  uint32_t size = 1;  // Itself and all that it holds.
  std::string_view key;
  std::string_view text;  // Of a string, without escapes. Empty for an object or a list.
  int64_t small = -1;     // The value of a number that is just one to eight digits, as most are.

  bool is_null() const { return kind == Kind::null; }
  bool is_nested() const { return kind >= Kind::object; }

  Iterator begin() const { return Iterator(this + 1); }
  Iterator end() const { return Iterator(this + size); }

  // Null if there is no such member, or it is null.
  [[gnu::always_inline]] const JsonValue* find(std::string_view name) const {
    for (const JsonValue& member : *this) {
      if (is_same_name(member.key, name)) return member.is_null() ? nullptr : &member;
    }
    return nullptr;
  }

  // On one line, with every digit of its numbers.
  std::string json() const;
};

class JsonPattern;

// Parses one text after another into the same memory. It takes NaN and Infinity, as Python writes them.
class JsonTape {
 public:
  static constexpr size_t padding = 64;
  static constexpr int most_levels = 100;

  JsonTape();
  JsonTape(const JsonTape&) = delete;
  JsonTape& operator=(const JsonTape&) = delete;
  ~JsonTape();

  // `text` is an object or a list, and `padding` bytes after it must be readable. The value lasts as long as the
  // text does, until the next call.
  Result<const JsonValue*> parse_padded(std::string_view text);
  Result<const JsonValue*> parse(std::string_view text);  // Makes its own copy.

  // Whether the last text had an escape for half a character, which became U+FFFD.
  bool was_mended() const { return mended_; }

 private:
  class Parser;

  std::unique_ptr<Parser> parser_;
  std::unique_ptr<JsonPattern> pattern_;
  std::string copy_;
  bool mended_ = false;
};

// As is_utf8, but for megabytes: how many bytes at the start are UTF-8.
size_t valid_utf8_length(std::string_view text);

}  // namespace tidegate
