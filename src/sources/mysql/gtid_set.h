#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace tidegate::mysql {

// A transaction's global id.
struct Gtid {
  std::string source;  // MySQL's "uuid" or "uuid:tag"; MariaDB's domain.
  uint64_t number = 0;
  std::optional<uint32_t> server;  // Only MariaDB's have one.
};

// The transactions that a log has had. MySQL lists them all; MariaDB names the last of each domain.
class GtidSet {
 public:
  struct Last {
    uint32_t server = 0;
    uint64_t number = 0;

    bool operator==(const Last&) const = default;
  };

  // "uuid:1-5:7:tag:1,uuid:1" or "0-1-57,1-2-3". Of several for one domain, the one with the greatest number holds.
  static std::optional<GtidSet> parse(std::string_view text);
  std::string text() const;

  bool empty() const { return ranges_.empty() && domains_.empty(); }
  const std::map<std::string, Last>& domains() const { return domains_; }

  // What is added comes later than what is there.
  void add(const Gtid& gtid);
  void add(const GtidSet& later);

  // For MariaDB these go by numbers alone.
  bool contains(const Gtid& gtid) const;
  bool contains(const GtidSet& other) const;

 private:
  using Ranges = std::map<uint64_t, uint64_t>;  // From first to last. No two touch.

  static void insert(Ranges& ranges, uint64_t first, uint64_t last);
  bool has(const std::string& source, uint64_t first, uint64_t last) const;
  bool add_text(std::string_view part);

  std::map<std::string, Ranges> ranges_;
  std::map<std::string, Last> domains_;
};

}  // namespace tidegate::mysql
