#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sources/values/json_tape.h"

namespace tidegate {

// A short cut for JsonTape. Most records differ from an earlier one only in their single values, so all that lies
// between those need only be compared.
class JsonPattern {
 public:
  // As JsonTape::parse_padded. Null unless `text` is certain to give the same: one with an escape never does.
  const JsonValue* match(std::string_view text);

  // Offers a text that did not match, and that has been parsed into `root`.
  void learn(std::string_view text, const JsonValue& root);

 private:
  struct Slot {
    JsonValue* value;
    std::string_view after;  // Up to the next single value, or the end. Never empty.
  };

  bool fill(std::string_view text);

  std::string model_;  // The keys of `values_` lie in it, as do `lead_` and each `after`.
  std::string_view lead_;
  std::vector<JsonValue> values_;
  std::vector<Slot> slots_;
  uint64_t misses_ = 0;  // In a row.
};

}  // namespace tidegate
