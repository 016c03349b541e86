#pragma once

#include <compare>

#include "base/json.h"
#include "base/text.h"
#include "sources/mysql/gtid_set.h"

namespace tidegate::mysql {

// A place in one server's binary log.
struct LogPoint {
  static constexpr uint64_t first_event = 4;

  std::string file;
  uint64_t offset = first_event;

  static std::optional<LogPoint> parse(std::string_view text);
  std::string text() const;  // mysql-bin.000042:12345

  // The numbers in file names grow longer after 999999.
  std::strong_ordering operator<=>(const LogPoint& other) const;
  bool operator==(const LogPoint&) const = default;
};

// Where a `log_based` table stands. This is stored.
struct LogPosition {
  LogPoint point;
  std::string server;            // Whose log that is.
  uint32_t file_time = 0;        // When the file was begun. A log that is reset uses its names again.
  std::optional<GtidSet> gtids;  // All transactions so far, if they have ids. With these another server can take over.
  Names columns;                 // All of the table's at this point, in order. The log need not name them.
  Names harmless;                // XA transactions that are prepared, and have not written to the table.

  static Result<LogPosition> from_json(const Json& json);
  Json to_json() const;
};

}  // namespace tidegate::mysql
