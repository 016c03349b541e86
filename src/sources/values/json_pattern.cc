#include "sources/values/json_pattern.h"

#include <simdjson.h>

#include <bit>
#include <span>

#include "sources/values/json_token.h"

namespace tidegate {
namespace {

constexpr size_t longest_model = size_t{64} << 10;

// So that texts which are seldom alike pay little, a row of misses has a new model only now and then, and few tries.
constexpr uint64_t misses_per_model = 64;
constexpr uint64_t miss_that_teaches = 2;
constexpr uint64_t tries_per_model = 6;

constexpr uint64_t each_byte = 0x0101010101010101;
constexpr uint64_t high_bits = each_byte * 0x80;

// These two set the high bit of the first such byte of a word, and of none before it.
constexpr uint64_t below(uint64_t word, uint8_t limit) { return (word - each_byte * limit) & ~word & high_bits; }
constexpr uint64_t equal(uint64_t word, uint8_t byte) { return below(word ^ (each_byte * byte), 1); }

// The first byte that `marks`. If there is none before `end`, it gives `end` or a place in the padding.
[[gnu::always_inline]] inline const char* find_marked(const char* at, const char* end, const auto& marks) {
  for (; at < end; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, at, sizeof word);
    if (const uint64_t found = marks(word); found != 0) return at + std::countr_zero(found) / 8;
  }
  return at;
}

// These two give the end of the value that starts at `at`, or null.
[[gnu::always_inline]] inline const char* take_string(const char* at, const char* end, JsonValue& value) {
  uint64_t all_bits = 0;  // Of a few bytes beyond it too, which at worst costs a needless check.
  const char* close = find_marked(at + 1, end, [&](uint64_t word) {
    all_bits |= word;
    return equal(word, '"') | equal(word, '\\') | below(word, ' ');
  });
  if (close >= end || *close != '"') return nullptr;
  value.kind = JsonValue::Kind::string;
  value.text = std::string_view(at + 1, close);
  value.small = -1;
  return (all_bits & high_bits) == 0 || simdjson::validate_utf8(value.text) ? close + 1 : nullptr;
}

[[gnu::always_inline]] inline const char* take_bare(const char* at, const char* end, char next, JsonValue& value) {
  const char* stop = find_marked(at, end, [&](uint64_t word) { return equal(word, next); });
  return stop > at && stop < end && take_bare_token(std::string_view(at, stop), value) ? stop : nullptr;
}

}  // namespace

[[gnu::flatten]] bool JsonPattern::fill(std::string_view text) {
  if (slots_.empty() || !text.starts_with(lead_)) return false;
  const char* at = text.data() + lead_.size();
  const char* const end = text.data() + text.size();
  for (const auto& [value, after] : slots_) {
    at = *at == '"' ? take_string(at, end, *value) : take_bare(at, end, after[0], *value);
    if (at == nullptr || end - at < std::ssize(after) || !is_same_name({at, after.size()}, after)) return false;
    at += after.size();
  }
  return at == end;
}

const JsonValue* JsonPattern::match(std::string_view text) {
  const bool fits = misses_ % misses_per_model < tries_per_model && fill(text);
  misses_ = fits ? 0 : misses_ + 1;
  return fits ? values_.data() : nullptr;
}

void JsonPattern::learn(std::string_view text, const JsonValue& root) {
  // Where there is an escape, keys and values need not lie in the text.
  if (misses_ % misses_per_model != miss_that_teaches || text.size() > longest_model || text.contains('\\')) return;
  model_ = text;
  const auto in_model = [&](std::string_view part) { return model_.data() + (part.data() - text.data()); };
  const std::span<const JsonValue> parsed(&root, root.size);
  values_.assign(parsed.begin(), parsed.end());
  slots_.clear();
  lead_ = model_;
  for (JsonValue& value : values_) {
    value.key = value.key.empty() ? "" : std::string_view(in_model(value.key), value.key.size());
    if (value.is_nested()) continue;
    const int quote = value.kind == JsonValue::Kind::string ? 1 : 0;
    std::string_view& before = slots_.empty() ? lead_ : slots_.back().after;
    const std::string_view rest(in_model(value.text) + value.text.size() + quote, before.data() + before.size());
    before = std::string_view(before.data(), in_model(value.text) - quote);
    slots_.push_back({&value, rest});
  }
}

}  // namespace tidegate
