#pragma once

#include <map>
#include <set>

#include "sources/change_log.h"
#include "sources/mysql/log_position.h"
#include "sources/mysql/table_changes.h"

namespace tidegate::mysql {

// One table's way through the log: which transactions are new to it, and whether the rows that it has been given
// were committed. Its first failure ends its read, and nothing after that has any effect.
class Follower {
 public:
  // `table` and `sink` must outlive it.
  Follower(const FollowedTable& table, LogPosition from, ChangeSink& sink);

  // For a position that was taken in another server's log. This one's is read from the start of `file`, which the
  // transactions `before` precede, and those that the table has had are passed over.
  void start_by_gtid(const std::string& file, const GtidSet& before);

  const TableName& name() const { return table_.name; }
  const LogPosition& from() const { return from_; }
  bool goes_by_gtid() const { return by_gtid_; }
  bool has_failed() const { return !outcome_ || halt_; }
  bool is_reading() const { return is_reading_ && !has_failed(); }
  void note(Result<void> outcome);

  void see_file(const std::string& file, uint32_t time);

  // Decides whether the transaction that starts at `point` is new. Once this returns true all later ones are.
  bool begin(const LogPoint& point, const std::optional<Gtid>& gtid);

  // The rest are only for a transaction that is new. `number` counts the events with rows, and those up
  // to `settled` are committed.
  void set_map(std::string_view map) { note(changes_.set_map(map)); }
  void take(const RowImages& images, uint64_t number, bool is_xa);
  void apply(const Statement& statement, bool folds_case, bool is_doubtful, const LogPoint& point, uint64_t settled);
  void roll_back_to(uint64_t number);

  // Ends the first phase of an XA transaction, and the second.
  void prepare(const std::string& id);
  void resolve(const std::string& id, bool commits);

  // `reached` is where the read has stopped, with the ids of the transactions that it has passed.
  Result<TableRead> finish(const LogPosition& reached, bool is_end);

 private:
  struct HeldRows {
    std::string map;
    Change kind;
    uint64_t width;
    std::string present;
    std::string present_after;
    std::string rows;
  };

  // The rows of an XA transaction, until it is known to have committed.
  struct Held {
    std::vector<HeldRows> events;
    size_t bytes = 0;
    bool is_whole = true;
  };

  // The statement at which a history stops, with all its earlier changes right.
  struct Halt {
    LogPoint point;
    std::string cause;
  };

  const FollowedTable& table_;
  LogPosition from_;
  TableChanges changes_;
  Result<void> outcome_;
  std::optional<Halt> halt_;
  bool is_reading_ = false;
  bool by_gtid_ = false;
  std::set<std::string> unreached_;  // MariaDB's domains in which the table's last transaction is yet to come.
  uint64_t last_rows_ = 0;           // The number of the last event with rows.
  Held open_;
  std::map<std::string, Held> prepared_;
  size_t held_bytes_ = 0;
  std::optional<std::string> warning_;
};

// The error for a table whose position is of no use, because of `reason`.
std::unexpected<Error> lost_position(const LogPosition& position, std::string_view reason, std::string hint);

}  // namespace tidegate::mysql
