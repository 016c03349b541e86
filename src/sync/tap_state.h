#pragma once

#include <map>
#include <set>
#include <string>

#include "sync/target.h"

namespace tidegate {

// .tidegate/state/<pipeline>/tap.json: the tap's last STATE whose records are all committed.
struct TapState {
  std::string state;

  // For each table, how many commits it had had by then. One that has fewer now was rolled back or removed, and one
  // that is not listed has none of the records. Either way the tap must send them again.
  std::map<std::string, int64_t> commits;
  bool is_imported = false;  // Then the user has said that tables which are not listed do without those records.

  std::set<std::string> left_out;  // Streams whose bookmarks have moved on while no table took their records.

  std::map<std::string, int64_t> awaited;  // By table: an ACTIVATE_VERSION that waits for the tap's success.

  std::string catalog_flag;  // The one that the tap was found to take.

  static Result<TapState> read(const Target& target);
  Result<void> write(const Target& target) const;

  bool operator==(const TapState&) const = default;
};

}  // namespace tidegate
