#include "sources/mysql/snapshot.h"

#include <fmt/format.h>

#include "base/interrupt.h"

namespace tidegate::mysql {
namespace {

using Sessions = std::vector<Session>;
using Proof = std::optional<LogEnd>;

// This also ends the transaction of an earlier attempt.
Result<void> begin_all(const Sessions& sessions) {
  for (const Session& session : sessions) TG_TRY(session->execute("START TRANSACTION WITH CONSISTENT SNAPSHOT"));
  return {};
}

// MariaDB tells each snapshot its place in the log. All sessions' answers pass through one variable, where another
// can overwrite ours, so each is asked twice.
Result<Proof> begin_at_one_place(const Sessions& sessions) {
  TG_TRY(begin_all(sessions));
  Proof proof;
  for (size_t i = 0; i < 2 * sessions.size(); ++i) {
    auto status = TG_TRY(sessions[i / 2]->show("SESSION STATUS", {"Binlog_snapshot_file", "Binlog_snapshot_position"}));
    const auto offset = static_cast<uint64_t>(number_in(status["binlog_snapshot_position"]));
    const LogPoint point{status["binlog_snapshot_file"], offset};
    if (point.file.empty() || (proof && proof->point != point)) return std::nullopt;
    proof = LogEnd{.point = point};
  }
  return proof;
}

// MySQL writes a transaction to the log before others can see it. From before the one until after the other, it owns
// its id or is counted as anonymous. So if there is none such, and the log does not grow, nothing is being committed.
Result<Proof> begin_in_a_lull(Connection& control, const Sessions& sessions) {
  const LogEnd before = TG_TRY(log_end(control));
  if (TG_TRY(control.one_row("SELECT @@global.gtid_owned"))[0] != "") return std::nullopt;
  auto status = TG_TRY(control.show("GLOBAL STATUS", {"Ongoing_anonymous_transaction_count"}));
  if (status["ongoing_anonymous_transaction_count"] != "0") return std::nullopt;
  TG_TRY(begin_all(sessions));
  const LogEnd after = TG_TRY(log_end(control));
  return after.point == before.point ? Proof(after) : std::nullopt;
}

// A writer holds its lock on the table until its commit is both logged and seen. Ours is held for a few round trips.
Result<Proof> begin_under_lock(Connection& control, const Sessions& sessions, const MysqlTable& table,
                               std::string_view mode, bool needs_point) {
  TG_TRY(control.execute("SET SESSION TRANSACTION READ WRITE"));
  const Result<void> locked = control.execute(fmt::format("LOCK TABLES {} {}", table.relation.sql_name, mode));
  Proof proof;
  if (locked) {
    TG_TRY(begin_all(sessions));
    proof = needs_point ? TG_TRY(log_end(control)) : LogEnd();
    TG_TRY(control.execute("UNLOCK TABLES"));
  }
  TG_TRY(control.execute("SET SESSION TRANSACTION READ ONLY"));
  TG_TRY(locked);
  return proof;
}

// An attempt that was refused, or that did not get its lock, has only failed to prove anything.
Result<Proof> unless_refused(Result<Proof> attempt) {
  if (attempt) return attempt;
  const ErrorKind kind = attempt.error().kind;
  if (kind == ErrorKind::denied || kind == ErrorKind::conflict) return std::nullopt;
  return attempt;
}

// Whether every write to the table moves the log's end.
Result<bool> is_logged(Connection& control, const MysqlTable& table) {
  const LogSettings settings = TG_TRY(log_settings(control));
  if (!settings.is_on || settings.omits_replicated) return false;
  const Proof end = TG_TRY(unless_refused(log_end(control)));
  return end && end->has(table.name.schema);
}

Result<Proof> begin_together(Connection& control, const Sessions& sessions, const MysqlTable& table, bool needs_point) {
  const auto without_lock = [&](int attempts, Micros pause) -> Result<Proof> {
    for (int attempt = 0; attempt < attempts; ++attempt) {
      if (attempt > 0) TG_TRY(pause_for(pause));
      Proof proof = TG_TRY(control.is_mariadb() ? begin_at_one_place(sessions) : begin_in_a_lull(control, sessions));
      if (proof) return proof;
    }
    return std::nullopt;
  };
  if (needs_point || TG_TRY(is_logged(control, table))) {
    if (Proof proof = TG_TRY(without_lock(control.is_mariadb() ? 20 : 3, 1000))) return proof;
  }
  if (control.is_mariadb()) return std::nullopt;

  // Writers go ahead of a READ lock that waits, so it holds nobody up, but it may never be had.
  Result<Proof> locked = begin_under_lock(control, sessions, table, "READ", needs_point);
  if (locked || !needs_point) return unless_refused(std::move(locked));
  const ErrorKind kind = locked.error().kind;
  if (kind != ErrorKind::denied && kind != ErrorKind::conflict) return locked;
  if (Proof proof = TG_TRY(without_lock(1000, 1000))) return proof;
  // A WRITE lock goes ahead of them, for a second at most. It is the last resort, because a transaction that has read
  // the table and then writes to it is rolled back as deadlocked.
  if (kind == ErrorKind::conflict) {
    const bool may_write = TG_TRY(control.one_row("SELECT @@global.read_only"))[0] == "0";
    if (may_write) locked = begin_under_lock(control, sessions, table, "WRITE", needs_point);
    return within("its copy needs a moment in which no transaction has it open", std::move(locked));
  }
  return fail("the server is too busy for the copy's place in the log to be known without a brief lock",
              fmt::format("have an administrator run: GRANT LOCK TABLES ON {}.* TO {}",
                          printable(quoted_name(table.name.schema)), control.account()));
}

}  // namespace

Result<Snapshot> take_snapshot(Pool& pool, Connection& control, const MysqlTable& table, size_t wanted,
                               bool needs_point) {
  Snapshot snapshot;
  Sessions& sessions = snapshot.sessions;
  sessions.push_back(TG_TRY(pool.borrow()));
  while (sessions.size() < wanted && snapshot.warnings.empty()) {
    Result<Session> another = pool.borrow();
    TG_TRY(check_interrupt());
    if (another) {
      sessions.push_back(*std::move(another));
    } else {
      snapshot.warnings.push_back(fmt::format("it is read over only {}: {}",
                                              counted(std::ssize(sessions), "connection"), another.error().message));
    }
  }
  if (sessions.size() > 1 || needs_point) snapshot.at = TG_TRY(begin_together(control, sessions, table, needs_point));
  if (!snapshot.at) {
    if (sessions.size() > 1) {
      snapshot.warnings.push_back(fmt::format(
          "it is read over only 1 connection: to show that several see the same rows, {} needs a moment with no "
          "commit, and REPLICATION CLIENT with the binary log on{}",
          control.account(), control.is_mariadb() ? "" : ", or else LOCK TABLES"));
    }
    sessions.resize(1);
    if (needs_point) {
      snapshot.at = TG_TRY(begin_together(control, sessions, table, needs_point));
      if (!snapshot.at)
        return fail("the server does not say where in its log a snapshot lies", "check that log_bin is on");
    } else {
      TG_TRY(begin_all(sessions));
    }
  }
  // Each takes its lock now. Later it could queue behind an ALTER TABLE that waits for one of the others.
  for (const Session& session : sessions) {
    TG_TRY(session->execute(fmt::format("SELECT 1 FROM {} LIMIT 0", table.relation.sql_name)));
  }
  return snapshot;
}

}  // namespace tidegate::mysql
