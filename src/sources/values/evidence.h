#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/json.h"
#include "base/types.h"

namespace tidegate {

struct JsonValue;

// What has been seen or declared of a column's values. Its type follows from that alone, and holds every one of them.
// It is stored with a bookmark, so that later values can widen the type with no look at the earlier ones.
class Evidence {
 public:
  // These numbers are stored.
  enum Kind : uint32_t {
    boolean = 1U << 0,
    integer = 1U << 1,
    fraction = 1U << 2,
    date = 1U << 3,
    time = 1U << 4,
    timestamp = 1U << 5,
    instant = 1U << 6,
    text = 1U << 7,
    object = 1U << 8,
    list = 1U << 9,
    json = 1U << 10,  // Anything at all, to be kept as JSON text.
    values = (1U << 11) - 1,

    null = 1U << 11,
    null_word = 1U << 12,      // Such as N/A: text among text, and NULL among anything else.
    exact = 1U << 13,          // Declared to be decimal, or seen to have more digits than a double.
    wide_whole = 1U << 14,     // A whole number that a double would change.
    beyond_long = 1U << 15,    // And one that a long cannot hold.
    non_finite = 1U << 16,     // A number that no decimal can hold.
    stated = 1U << 17,         // A schema says what it is, so its strings are not looked into.
    in_a_zone = 1U << 18,      // The zone of its dates is known, so that they are instants too.
    decimal_comma = 1U << 19,  // A file has spelled its numbers so.
  };

  struct Field;

  static constexpr int digits_of_a_double = 15;  // Any number with no more comes back from one unchanged.
  static constexpr size_t most_columns = 10'000;
  static constexpr size_t most_members = 200;  // An object with more is a map, and is kept as JSON text.
  static constexpr int most_levels = 16;       // So is what lies deeper: readers of Iceberg's metadata have limits too.

  Evidence();
  explicit Evidence(uint32_t kinds, int whole = 0, int scale = 0);

  // For a column of a typed file.
  static Evidence of(const arrow::DataType& type);

  bool has(uint32_t kinds) const { return (kinds_ & kinds) != 0; }
  bool is_empty() const { return !has(values | non_finite); }
  bool holds_one_kind() const { return std::has_single_bit(kinds_ & values); }
  Type type() const { return type_at(0); }

  // Those that return a bool say whether they have learnt anything.
  bool see(uint32_t kinds) { return std::exchange(kinds_, kinds_ | kinds) != kinds_; }
  bool see_number(std::string_view number);  // As JSON writes one, or NaN or an infinity.
  void see_whole(int digits) {               // No more than a double has.
    kinds_ |= integer;
    whole_ = std::max(whole_, digits);
  }
  bool see(const JsonValue& value, bool zoned);
  bool see_members(const JsonValue& record, bool zoned);
  void add(const Evidence& other);

  const std::vector<Field>& fields() const { return fields_; }
  const Evidence* find(std::string_view name) const;
  Evidence& field(std::string_view name);  // Adds it if need be, as does the next.
  Evidence& element() { return field(""); }

  Json to_json() const;
  static Result<Evidence> from_json(const Json& stored);

 private:
  Type number_type() const;
  Type type_at(int level) const;
  Type struct_type(int level) const;
  size_t place_of(std::string_view name);

  uint32_t kinds_ = 0;
  int whole_ = 0;  // The most digits before the point, and after it.
  int scale_ = 0;
  Type declared_;              // While typed files that agree are all that has been seen.
  std::vector<Field> fields_;  // Of a list, one with no name.
  std::unordered_map<std::string, size_t> places_;
};

struct Evidence::Field {
  std::string name;
  Evidence evidence;
};

inline Evidence::Evidence() = default;
inline Evidence::Evidence(uint32_t kinds, int whole, int scale) : kinds_(kinds), whole_(whole), scale_(scale) {}

// Which kind of date or time ISO 8601 `text` is, or else Evidence::text. With `zoned`, a time needs no offset to be an
// instant.
Evidence::Kind kind_of_iso(std::string_view text, bool zoned);

}  // namespace tidegate
