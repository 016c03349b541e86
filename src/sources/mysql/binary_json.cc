#include "sources/mysql/binary_json.h"

#include <arrow/util/base64.h>
#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "sources/mysql/bytes.h"
#include "sources/mysql/field_type.h"
#include "sources/mysql/packed_values.h"

namespace tidegate::mysql {
namespace {

enum class Tag : uint8_t {
  small_object,
  large_object,
  small_array,
  large_array,
  literal,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  real,
  string,
  opaque = 15,
};

constexpr int deepest = 150;  // The server stops at 100.

// Seven bits a byte, the lowest first, and then that many bytes.
std::string_view counted_bytes(Bytes& bytes) {
  uint64_t size = 0;
  for (int shift = 0; shift < 35; shift += 7) {
    const uint8_t byte = bytes.byte();
    size |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return bytes.take(size);
}

class Printer {
 public:
  // Offsets that lead to the same bytes again could make a small document print without end. No sound one has more
  // than a few characters for a byte.
  Printer(std::string& out, size_t document_size) : out_(out), limit_(16 * document_size + 64) {}

  bool value(Tag tag, std::string_view data, int depth) {
    if (depth > deepest || out_.size() > limit_) return false;
    Bytes bytes(data);
    switch (tag) {
      case Tag::small_object: return container(data, true, 2, depth);
      case Tag::large_object: return container(data, true, 4, depth);
      case Tag::small_array: return container(data, false, 2, depth);
      case Tag::large_array: return container(data, false, 4, depth);
      case Tag::literal: {
        const uint8_t which = bytes.byte();
        out_ += which == 0 ? "null" : which == 1 ? "true" : "false";
        return bytes.ok() && which < 3;
      }
      case Tag::int16: number(static_cast<int16_t>(bytes.number(2))); break;
      case Tag::uint16: number(bytes.number(2)); break;
      case Tag::int32: number(static_cast<int32_t>(bytes.number(4))); break;
      case Tag::uint32: number(bytes.number(4)); break;
      case Tag::int64: number(static_cast<int64_t>(bytes.number(8))); break;
      case Tag::uint64: number(bytes.number(8)); break;
      case Tag::real: return real(std::bit_cast<double>(bytes.number(8))) && bytes.ok();
      case Tag::string: string(counted_bytes(bytes)); break;
      case Tag::opaque: {
        const auto type = static_cast<FieldType>(bytes.byte());
        return opaque(type, counted_bytes(bytes)) && bytes.ok();
      }
      default: return false;
    }
    return bytes.ok();
  }

 private:
  // A count and a size; for an object each key's offset and length; each value's tag and offset. A value that fits
  // stands in place of its offset.
  bool container(std::string_view data, bool is_object, size_t width, int depth) {
    Bytes header(data);
    const uint64_t count = header.number(width);
    const uint64_t size = header.number(width);
    Bytes keys(header.take(is_object ? count * (width + 2) : 0));
    Bytes values(header.take(count * (width + 1)));
    if (!header.ok() || size > data.size()) return false;
    data = data.substr(0, size);
    out_ += is_object ? '{' : '[';
    for (uint64_t i = 0; i < count; ++i) {
      if (i > 0) out_ += ", ";
      if (is_object) {
        const uint64_t offset = keys.number(width);
        const uint64_t length = keys.number(2);
        if (offset + length > size) return false;
        string(data.substr(offset, length));
        out_ += ": ";
      }
      const auto tag = static_cast<Tag>(values.byte());
      const std::string_view entry = values.take(width);
      const bool is_inline = tag >= Tag::literal && tag <= (width == 2 ? Tag::uint16 : Tag::uint32);
      if (!is_inline && little_endian(entry) > size) return false;
      if (!value(tag, is_inline ? entry : data.substr(little_endian(entry)), depth + 1)) return false;
    }
    out_ += is_object ? '}' : ']';
    return true;
  }

  template <typename Int>
  void number(Int value) {
    out_ += fmt::format_int(value).c_str();
  }

  // The fewest digits that read back alike, with an exponent only if the point would lie far outside them.
  bool real(double value) {
    if (!std::isfinite(value)) return false;
    std::array<char, 32> buffer{};
    const std::string_view text(
        buffer.data(), std::to_chars(buffer.begin(), buffer.end(), std::abs(value), std::chars_format::scientific).ptr);
    const std::string_view mantissa = text.substr(0, text.find('e'));
    const int64_t magnitude = parse_integer(text.substr(mantissa.size() + 2)).value_or(0);
    const int64_t exponent = text.contains('-') ? -magnitude : magnitude;
    std::string digits(mantissa);
    std::erase(digits, '.');
    const int64_t point = exponent + 1;
    if (std::signbit(value)) out_ += '-';
    if (point < -14 || (point > 15 && point >= std::ssize(digits))) {
      out_ += fmt::format("{}e{}", mantissa, exponent);
    } else if (point <= 0) {
      out_ += "0." + std::string(-point, '0') + digits;
    } else if (point < std::ssize(digits)) {
      out_ += digits.insert(point, 1, '.');
    } else {
      out_ += digits + std::string(point - digits.size(), '0') + ".0";
    }
    return true;
  }

  void string(std::string_view text) {
    constexpr std::string_view special = "\"\\\b\f\n\r\t";
    out_ += '"';
    for (const char c : text) {
      if (static_cast<uint8_t>(c) >= 0x20 && c != '"' && c != '\\') {
        out_ += c;
      } else if (special.contains(c)) {
        out_ += '\\';
        out_ += "\"\\bfnrt"[special.find(c)];
      } else {
        out_ += fmt::format("\\u{:04x}", static_cast<int>(c));
      }
    }
    out_ += '"';
  }

  // A value of an SQL type that JSON lacks.
  bool opaque(FieldType type, std::string_view data) {
    switch (type) {
      case FieldType::decimal: {
        Bytes bytes(data);
        const unsigned precision = bytes.byte();
        const unsigned scale = bytes.byte();
        DecimalText buffer;
        const auto text = decimal_text(bytes.rest(), precision, scale, buffer);
        out_ += text.value_or("");
        return text.has_value();
      }
      case FieldType::date:
      case FieldType::time:
      case FieldType::datetime:
      case FieldType::timestamp: return data.size() == 8 && temporal(type, little_endian(data));

      default: break;
    }
    constexpr size_t line_length = 76;
    const std::string encoded = arrow::util::base64_encode(data);
    out_ += fmt::format("\"base64:type{}:", static_cast<int>(type));
    for (size_t at = 0; at < encoded.size(); at += line_length) {
      out_.append(at > 0 ? "\\n" : "").append(encoded, at, line_length);
    }
    out_ += '"';
    return true;
  }

  bool temporal(FieldType type, uint64_t packed) {
    const bool negative = packed >> 63 != 0;
    if (negative) packed = -packed;
    const auto fraction = static_cast<Micros>(packed & 0xFFFFFF);
    if (type == FieldType::time) {
      string(time_text((negative ? -1 : 1) * (unpack_clock(packed >> 24) + fraction), 6));
      return true;
    }
    const CivilTime civil = unpack_datetime(packed >> 24, fraction);
    string(type == FieldType::date ? date_text(civil) : datetime_text(civil, 6));
    return !negative;
  }

  std::string& out_;
  size_t limit_;
};

}  // namespace

bool json_text(std::string_view bytes, std::string& text) {
  // A NOT NULL column that was never given a value has no bytes.
  text = bytes.empty() ? "null" : "";
  return bytes.empty() || Printer(text, bytes.size()).value(static_cast<Tag>(bytes[0]), bytes.substr(1), 0);
}

}  // namespace tidegate::mysql
