#pragma once

#include "sources/change_log.h"
#include "sources/postgres/log/subscription.h"
#include "sources/postgres/log/wal_stream.h"

namespace tidegate::postgres {

class PostgresLog final : public ChangeLog {
 public:
  // `pool` must outlive it.
  PostgresLog(Pool& pool, LogNames names) : pool_(pool), subscription_(pool, std::move(names)) {}

  Result<HeldTable> start_copy(const PlanRequest& request) { return subscription_.start_copy(request); }

  Result<std::vector<Result<Plan>>> plan(std::span<const LogTable> tables) override;
  Result<LogRead> read(std::span<ChangeSink* const> sinks, const std::function<bool()>& enough) override;
  Result<void> release(std::span<const Json> committed) override;
  void rest() override;
  Result<Names> keep_only(std::span<const TableName> tables) override { return subscription_.keep_only(tables); }
  Result<LogHealth> health(std::span<const Json> positions) override;
  Result<Names> drop() override { return subscription_.drop(); }

 private:
  struct Planned {
    DecodedTable decoded;
    LogPosition position;
    std::string copy_cause;
    PostgresTable table;
    std::string version;
  };

  Result<Plan> plan_table(const LogTable& table, const Slot& slot, Planned& planned);
  Result<void> check_unaltered(const Planned& planned);
  Result<LogRead> read_stream(std::span<ChangeSink* const> sinks, const std::function<bool()>& enough);

  Pool& pool_;
  Subscription subscription_;
  std::vector<Planned> planned_;  // For each table of the last plan.
  Lsn end_ = 0;
  std::unique_ptr<WalStream> stream_;
};

}  // namespace tidegate::postgres
