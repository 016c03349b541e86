#pragma once

#include <map>
#include <optional>
#include <span>

#include "base/text.h"
#include "sources/files/file_settings.h"
#include "sources/values/evidence.h"
#include "store/store.h"

namespace tidegate {

// A local file that is written twice within one tick has one version, so its reading waits for that tick to pass.
inline constexpr Micros tick_of_file_times = one_second / 50;

// The files whose rows a table holds. One that has since been removed stays listed, in case it comes back.
struct Ledger {
  struct Entry {
    std::string version;
    std::string content;  // A digest. Empty, as is the version, if the file is to be read again.
  };

  std::map<std::string, Entry> files;

  Result<std::string> encode() const;
  static Result<Ledger> decode(std::string_view bytes);
};

// Where a table stands in its files.
struct FilePosition {
  Evidence columns;
  Names excluded;
  int64_t files = 0;
  std::string settings;  // A digest of those that the last files were read with.

  std::string ledger;     // Its name.
  std::string listing;    // Of a run that left no file unread. While it is the same, the ledger need not be opened.
  bool has_gaps = false;  // A ledger was lost, so a file that this one lacks may have rows all the same.

  // In place of those, with `replication_key: _tg_file`.
  std::string last;
  Names retried;  // Bad files before the last.

  Json to_json(bool by_name) const;
  static Result<FilePosition> from_json(const Json& json);
};

// Of those that decide what a file's values are.
std::string settings_digest(const FileSettings& settings, const std::string& timezone);

// The same for the same files and versions, in any order.
std::string listing_digest(std::span<const Object> files);

}  // namespace tidegate
