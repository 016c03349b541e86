#pragma once

#include <mutex>
#include <span>

#include "sources/postgres/log/logged_table.h"
#include "sources/postgres/log/slot.h"

namespace tidegate::postgres {

// The slot and the publication that a pipeline reads through.
struct LogNames {
  std::string slot;
  std::string publication;
  std::string ours;  // For those that the settings do not name. Nothing else uses one of this name.

  // `ours` follows from the pipeline, its lake and the database.
  static Result<LogNames> choose(const SourceSpec& spec, const std::string& database);
};

// A table, locked in a transaction. For a copy, that sees it just as it was at its position.
struct HeldTable {
  Pool::Transaction holder;
  LoggedTable logged;
};

// Makes, moves and removes what the server keeps for one pipeline.
class Subscription {
 public:
  // `pool` must outlive it.
  Subscription(Pool& pool, LogNames names) : pool_(pool), names_(std::move(names)) {}

  const LogNames& names() const { return names_; }
  Result<Slot> read_slot() { return read_slot(names_.slot); }
  Result<HeldTable> inspect(const PlanRequest& request, Pool::Transaction transaction) const;

  // Publishes the table and makes the slot, where that is needed. From then until `end_copies` no run moves the slot,
  // since none can know this table's position. Threads may share this one function.
  Result<HeldTable> start_copy(const PlanRequest& request);
  bool end_copies();  // Whether there were any.

  // Moves the slot to `place`, unless another run has it or is copying. With `confirm`, by calling that.
  Result<void> advance(Lsn place, const std::function<Result<void>()>& confirm);

  // As in ChangeLog.
  Result<Names> keep_only(std::span<const TableName> tables);
  Result<Names> drop();

 private:
  Result<Slot> read_slot(const std::string& name);
  Result<std::string> sql_to_publish(const PlanRequest& request);
  Result<std::unique_ptr<Connection>> set_up(const PlanRequest& request);
  Result<HeldTable> hold_at_log_place(const PlanRequest& request);
  Result<Names> unpublish_all_but(std::span<const TableName> tables);
  Result<Rows> ask(const std::string& sql, const Names& parameters = {});
  Result<void> administer(const std::string& sql);

  Pool& pool_;
  LogNames names_;
  std::mutex copy_mutex_;                   // One temporary slot at a time, since servers allow few.
  std::unique_ptr<Connection> copy_guard_;  // Holds the advisory lock that tells other runs of our copies.
  std::optional<Error> waited_in_vain_;     // So that the other copies do not each wait as long.
};

}  // namespace tidegate::postgres
