#pragma once

#include "sources/postgres/connection.h"
#include "sources/postgres/log/position.h"

namespace tidegate::postgres {

// A replication slot, which makes the server keep its log for us, as it was when it was read.
struct Slot {
  std::string name;
  bool exists = false;
  bool is_invalid = false;  // The server has discarded log that it needed.
  std::string reader_pid;   // Empty if no one is streaming from it.
  Lsn confirmed = 0;        // No transaction that committed before this can be had.
  Lsn kept_from = 0;
  Lsn log_end = 0;
  bool awaits_any_standby = false;  // Commits would wait for a stream of ours once that had confirmed anything.

  // Fails for a slot of that name that is of another kind or database.
  static Result<Slot> read(Connection& connection, const std::string& name);

  // ErrorKind::lost unless it has every transaction from `position` on.
  Result<void> check_reaches(const LogPosition& position) const;
};

// Fails, with the cure, unless the server writes a log that can be decoded.
Result<void> check_wal_level(Connection& connection);

// A place in the log after every transaction that has committed, and up to which it can be read at once.
Result<Lsn> mark_log_end(Pool& pool);

// These two wait for the transactions that are writing, and tell `on_wait` of that. `replication` is a replication
// session. Having waited in vain is ErrorKind::unavailable.
using OnWait = std::function<void(const std::string&)>;

// Makes the slot, or makes it anew if it is invalid.
Result<void> ensure_slot(Connection& replication, const std::string& name, const OnWait& on_wait);

// Begins a transaction that sees just the transactions that committed before the place returned with it.
Result<std::pair<Pool::Transaction, Lsn>> begin_at_log_place(Connection& replication, Pool& pool,
                                                             const OnWait& on_wait);

}  // namespace tidegate::postgres
