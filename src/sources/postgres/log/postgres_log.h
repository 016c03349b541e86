#pragma once

#include <mutex>

#include "sources/change_log.h"
#include "sources/postgres/log/logged_table.h"
#include "sources/postgres/log/slot.h"
#include "sources/postgres/log/wal_stream.h"

namespace tidegate::postgres {

// The slot and the publication that a pipeline reads through.
struct LogNames {
  std::string slot;
  std::string publication;
  bool owns_publication = false;  // We named it, so nothing else uses it.

  // Those that the settings do not give follow from the pipeline, its lake and the database.
  static Result<LogNames> choose(const SourceSpec& spec, const std::string& database);
};

// A table to be copied, locked in a transaction that sees it just as it was at its position.
struct CopyStart {
  Pool::Transaction holder;
  LoggedTable logged;
};

class PostgresLog final : public ChangeLog {
 public:
  // `pool` must outlive it.
  PostgresLog(Pool& pool, LogNames names) : pool_(pool), names_(std::move(names)) {}

  // Publishes the table and makes the slot, where that is needed. Threads may share this one function.
  Result<CopyStart> start_copy(const PlanRequest& request);

  Result<std::vector<Result<Plan>>> plan(std::span<const LogTable> tables) override;
  Result<LogRead> read(std::span<ChangeSink* const> sinks, const std::function<bool()>& enough) override;
  Result<void> release(std::span<const Json> committed) override;
  void rest() override;
  Result<void> keep_only(std::span<const TableName> tables) override;
  Result<LogHealth> health(std::span<const Json> positions) override;
  Result<Names> drop() override;

 private:
  struct Planned {
    DecodedTable decoded;
    LogPosition position;
    std::string copy_cause;
  };

  Result<CopyStart> inspect(const PlanRequest& request, Pool::Transaction transaction);
  Result<std::unique_ptr<Connection>> set_up(const PlanRequest& request);
  Result<Plan> plan_table(Connection& connection, const LogTable& table, const Slot& slot,
                          const Publication& publication, Planned& planned);
  Result<LogRead> read_stream(std::span<ChangeSink* const> sinks, const std::function<bool()>& enough);
  Result<Slot> read_slot();
  Result<void> administer(const std::string& sql);

  Pool& pool_;
  LogNames names_;
  std::mutex copy_mutex_;         // One temporary slot at a time, since servers allow few.
  std::vector<Planned> planned_;  // For each table of the last plan.
  Lsn end_ = 0;
  std::unique_ptr<WalStream> stream_;
};

}  // namespace tidegate::postgres
