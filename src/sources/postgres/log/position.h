#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "base/text.h"

namespace tidegate::postgres {

// A place in the write-ahead log.
using Lsn = uint64_t;

std::string format_lsn(Lsn lsn);  // 0/1A3B4C0
Result<Lsn> parse_lsn(std::string_view text);

// Where a `log_based` table stands. This is stored.
struct LogPosition {
  Lsn lsn = 0;  // It has the transactions whose commit records start before this.
  std::string slot;
  int columns_ever = 0;  // With those that have been dropped.

  // What the log says nothing of, and yet decides which rows it brings: each is a kind, a space and an identity.
  // The table's rows stay right only while none of these goes.
  Names marks;

  static Result<LogPosition> from_json(const Json& json);
  Json to_json() const;
};

}  // namespace tidegate::postgres
