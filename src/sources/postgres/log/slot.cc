#include "sources/postgres/log/slot.h"

#include <fmt/format.h>

#include "base/random.h"
#include "sources/postgres/log/publication.h"

namespace tidegate::postgres {
namespace {

constexpr const char* slot_sql = R"(
  SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END,
         slot_name, plugin, database = current_database(), active_pid, confirmed_flush_lsn, restart_lsn,
         to_jsonb(s)->>'wal_status' = 'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL,
         current_setting('synchronous_standby_names') ~* '[*]|tidegate'
  FROM (SELECT) AS always LEFT JOIN pg_replication_slots s ON slot_name = '{}')";

// Only what is on disk can be decoded, and a transaction with `synchronous_commit = off` may not be there yet.
// Committing an empty message of our own puts it there.
constexpr const char* end_sql = R"(
  SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
              WHEN pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn() AND (
                SELECT bool_and(has_function_privilege(oid, 'EXECUTE')) FROM pg_proc
                WHERE proname = 'pg_logical_emit_message') THEN NULL
              ELSE pg_current_wal_flush_lsn() END)";

constexpr const char* oldest_writer_sql = R"(
  SELECT coalesce(' (pid ' || (SELECT pid FROM pg_locks WHERE locktype = 'transactionid' AND granted
                               ORDER BY age(transactionid) DESC LIMIT 1) || ')', ''))";

// The server waits for the transactions that are writing, since the log before the slot has parts of them.
Result<Row> create_slot(Connection& replication, const std::string& name, std::string_view options,
                        const OnWait& on_wait) {
  std::string writer;
  for (const char* patience : {"3s", "10min"}) {
    if (!writer.empty() && on_wait)
      on_wait("its copy can begin only after " + writer + " has ended; waiting up to ten minutes");
    TG_TRY(replication.script(fmt::format("SET lock_timeout = '{}'", patience)));
    Result<Rows> made = replication.commands(fmt::format("CREATE_REPLICATION_SLOT \"{}\" {}", name, options));
    if (made || made.error().kind != ErrorKind::conflict)
      return TG_TRY(within("cannot make a replication slot", std::move(made))).at(0);
    writer = "the server's oldest writing transaction" + *TG_TRY(replication.commands(oldest_writer_sql)).at(0).at(0);
  }
  return fail(ErrorKind::unavailable, "its copy has waited ten minutes for " + writer,
              "run again once that has ended: see pg_stat_activity and pg_prepared_xacts");
}

}  // namespace

Result<Slot> Slot::read(Connection& connection, const std::string& name) {
  const Row row = TG_TRY(connection.commands(fmt::format(slot_sql, name))).at(0);
  Slot slot{.name = name, .exists = row[1].has_value(), .is_invalid = row[7] == "t", .reader_pid = row[4].value_or("")};
  slot.log_end = TG_TRY(parse_lsn(*row[0]));
  slot.awaits_any_standby = row[8] == "t";
  if (!slot.exists) return slot;
  if (row[2] != "pgoutput" || row[3] != "t") {
    return fail(ErrorKind::config,
                fmt::format("slot {} is {}", name, row[3] == "f" ? "another database's" : "not a pgoutput slot"),
                "name another `replication_slot`, or none, and tidegate makes it");
  }
  if (!row[5] && !slot.is_invalid) return fail(ErrorKind::conflict, fmt::format("slot {} is still being made", name));
  slot.confirmed = TG_TRY(parse_lsn(row[5].value_or("0/0")));
  slot.kept_from = row[6] ? TG_TRY(parse_lsn(*row[6])) : slot.log_end;
  return slot;
}

Result<void> Slot::check_reaches(const LogPosition& position) const {
  const auto lost = [&](const std::string& why, std::string hint) {
    return fail(ErrorKind::lost, fmt::format("its changes since {} cannot be had: {}", format_lsn(position.lsn), why),
                std::move(hint));
  };
  if (position.slot != name && (!exists || confirmed > position.lsn)) {
    return lost(fmt::format("it followed slot {}, and the pipeline now has slot {}", printable(position.slot), name),
                "Then drop the old slot, which keeps WAL; or go back to it with `replication_slot`");
  }
  if (!exists) return lost(fmt::format("slot {} is gone", name), "");
  if (is_invalid) {
    return lost(fmt::format("the server has invalidated slot {}", name),
                "To prevent this, run more often or raise max_slot_wal_keep_size");
  }
  if (confirmed > position.lsn) {
    return lost(fmt::format("slot {} has been made anew or moved on to {}", name, format_lsn(confirmed)),
                "See to it that nothing else reads that slot");
  }
  if (position.lsn > log_end) return lost("the server's log ends before that, as it does after a restore", "");
  return {};
}

Result<void> check_wal_level(Connection& connection) {
  const std::string level = *TG_TRY(connection.one_row("SHOW wal_level"))[0];
  if (level == "logical") return {};
  return fail(fmt::format("the server's wal_level is {}, and log_based needs logical", level),
              for_administrator("ALTER SYSTEM SET wal_level = logical;") + " and restart the server");
}

Result<Lsn> mark_log_end(Pool& pool) {
  Pool::Transaction transaction = TG_TRY(pool.begin(Pool::Isolation::read_committed));
  Row end = TG_TRY(transaction->one_row(end_sql));
  if (!end[0]) {
    TG_TRY(transaction->script("SET LOCAL synchronous_commit = local"));
    end = TG_TRY(transaction->one_row("SELECT pg_logical_emit_message(true, 'tidegate', '')"));
  }
  TG_TRY(pool.finish(std::move(transaction)));
  return parse_lsn(*end[0]);
}

Result<void> ensure_slot(Connection& replication, const std::string& name, const OnWait& on_wait) {
  const Slot slot = TG_TRY(Slot::read(replication, name));
  if (slot.exists && !slot.is_invalid) return {};
  if (slot.exists) TG_TRY(replication.script(fmt::format("DROP_REPLICATION_SLOT \"{}\"", name)));
  const Result<Row> made = create_slot(replication, name, "LOGICAL pgoutput NOEXPORT_SNAPSHOT", on_wait);
  // Another run may have made it at the same moment.
  if (made || TG_TRY(Slot::read(replication, name)).exists) return {};
  return std::unexpected(made.error());
}

Result<std::pair<Pool::Transaction, Lsn>> begin_at_log_place(Connection& replication, Pool& pool,
                                                             const OnWait& on_wait) {
  const std::string name = "tidegate_copy_" + to_hex(random_bytes(6));
  const Row made = TG_TRY(create_slot(replication, name, "TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT", on_wait));
  Pool::Transaction transaction = TG_TRY(pool.begin(Pool::Isolation::repeatable_read));
  TG_TRY(transaction->script("SET TRANSACTION SNAPSHOT " + enclose(*made.at(2), '\'')));
  TG_TRY(replication.script("DROP_REPLICATION_SLOT " + name));
  const Lsn place = TG_TRY(parse_lsn(*made.at(1)));
  return std::pair(std::move(transaction), place);
}

}  // namespace tidegate::postgres
