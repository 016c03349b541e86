#pragma once

#include "sources/inspector.h"

namespace tidegate {

inline constexpr int64_t small_table_rows = 10'000;

// How a table is best loaded.
struct Choice {
  TableName table;
  Method method = Method::full;
  std::string cursor;
  bool is_by_id = false;
  bool is_small = false;  // Whether that was the reason. It is not stored.
  std::string reason;
  std::string misses;  // What it cannot catch.

  // "incremental by updated_at"
  std::string describe() const;

  Json to_json() const;
  static Choice from_json(const Json& json);
};

class Chooser {
 public:
  // Both must outlive it. With no `may_make_slot`, a change log that needs one is not chosen.
  Chooser(Inspector& inspector, Source& source, bool may_make_slot)
      : inspector_(inspector), source_(source), may_make_slot_(may_make_slot) {}

  Result<Choice> choose(const TableSign& sign);

 private:
  // Empty if it can follow the log.
  Result<std::string> obstacle_to_log(const TableSpec& spec);

  Inspector& inspector_;
  Source& source_;
  bool may_make_slot_;
  std::optional<Result<void>> log_;
};

}  // namespace tidegate
