#include "sources/postgres/log/postgres_log.h"

#include <algorithm>

#include "base/interrupt.h"
#include "sources/postgres/column_types.h"

namespace tidegate::postgres {

Result<Plan> PostgresLog::plan_table(const LogTable& table, const Slot& slot, Planned& planned) {
  const LogPosition before = TG_TRY(LogPosition::from_json(table.position));
  auto [holder, logged] =
      TG_TRY(subscription_.inspect({.table = table.spec}, TG_TRY(pool_.begin(Pool::Isolation::read_committed))));
  Connection& connection = *holder;
  // Of another table or server there is no more to say, and the run says that.
  std::string copy_cause;
  if (logged.table.relation.identity == table.shape.identity) {
    TG_TRY(slot.check_reaches(before));
    TG_TRY(logged.check_no_gap(before));
    copy_cause = TG_TRY(logged.unlogged_change(connection, before, table.shape));
    if (!copy_cause.empty() && !table.keeps_versions) return fail(ErrorKind::unlogged, copy_cause);
  }
  TG_TRY(choose_types(connection, logged.table, table.columns.get(), logged.selection));
  Plan plan = logged.start_plan();
  planned = {logged.for_decoding(plan, table.shape, connection.sends_raw_text()), logged.position, copy_cause,
             logged.table, logged.version};
  const auto is_redeclared = [&](const auto& now) {
    return table.shape.types.contains(now.first) && table.shape.types.at(now.first) != now.second;
  };
  planned.decoded.will_be_copied = !copy_cause.empty() || std::ranges::any_of(plan.shape.types, is_redeclared);
  planned.decoded.from = planned.position.lsn = before.lsn;
  planned.decoded.strict = table.spec.strict;
  planned.position.slot = subscription_.names().slot;
  TG_TRY(pool_.finish(std::move(holder)));
  return plan;
}

// The lock waits for an ALTER TABLE that is in the log but cannot yet be seen.
Result<void> PostgresLog::check_unaltered(const Planned& planned) {
  Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  TG_TRY(transaction->query("SELECT FROM " + planned.table.relation.sql_name + " LIMIT 0"));
  const std::string version = TG_TRY(table_version(*transaction, planned.table));
  TG_TRY(pool_.finish(std::move(transaction)));
  if (version != planned.version) return fail(ErrorKind::conflict, "it was altered or emptied just as the run began");
  return {};
}

// One table is locked at a time. Holding several could make a migration the victim of a deadlock.
Result<std::vector<Result<Plan>>> PostgresLog::plan(std::span<const LogTable> tables) {
  const Slot slot = TG_TRY(subscription_.read_slot());
  if (stream_ && slot.reader_pid != stream_->pid()) stream_.reset();
  planned_.assign(tables.size(), {});
  std::vector<Result<Plan>> plans;
  plans.reserve(tables.size());
  for (size_t i = 0; i < tables.size(); ++i) plans.push_back(plan_table(tables[i], slot, planned_[i]));
  end_ = TG_TRY(mark_log_end(pool_));
  for (size_t i = 0; i < tables.size(); ++i) {
    if (!plans[i]) continue;
    if (Result<void> same = check_unaltered(planned_[i]); !same) plans[i] = std::unexpected(std::move(same).error());
  }
  return plans;
}

Result<LogRead> PostgresLog::read_stream(std::span<ChangeSink* const> sinks, const std::function<bool()>& enough) {
  Lsn from = end_;
  for (size_t i = 0; i < sinks.size(); ++i) {
    if (sinks[i] != nullptr) from = std::min(from, planned_[i].position.lsn);
  }
  if (stream_ && stream_->reached() > from) rest();
  if (!stream_)
    stream_ =
        TG_TRY(WalStream::start(pool_.address(), subscription_.names().slot, subscription_.names().publication, from));
  // The server starts later than it is asked to, with no word, if the slot has moved. Now that we hold it, it cannot.
  if (TG_TRY(subscription_.read_slot()).confirmed > from)
    return fail(ErrorKind::conflict, "the slot moved as the run began");

  StreamDecoder decoder(stream_->relations());
  for (size_t i = 0; i < sinks.size(); ++i) {
    if (sinks[i] != nullptr) decoder.add(planned_[i].decoded, *sinks[i]);
  }
  TG_TRY(stream_->read(decoder, end_, enough));
  const Lsn reached = stream_->reached();
  LogRead read{.reached_end = reached >= end_, .bytes_passed = static_cast<int64_t>(reached - std::min(from, reached))};
  std::vector<Result<ReadStats>> decoded = decoder.finish();
  auto next = decoded.begin();
  for (size_t i = 0; i < sinks.size(); ++i) {
    LogPosition position = planned_[i].position;
    position.lsn = std::max(position.lsn, reached);
    Result<ReadStats> stats = sinks[i] != nullptr ? std::move(*next++) : ReadStats();
    if (!stats && planned_[i].decoded.will_be_copied) stats.error().kind = ErrorKind::unlogged;
    read.tables.push_back(stats.transform(
        [&](const ReadStats& counted) { return TableRead{position.to_json(), counted, {}, planned_[i].copy_cause}; }));
  }
  return read;
}

Result<LogRead> PostgresLog::read(std::span<ChangeSink* const> sinks, const std::function<bool()>& enough) {
  Result<LogRead> read = catching([&] { return read_stream(sinks, enough); });
  if (!read) stream_.reset();
  return read;
}

// The slot is free only once the server has noticed, and whoever comes next should find it so.
void PostgresLog::rest() {
  if (!stream_) return;
  const std::string pid = std::exchange(stream_, nullptr)->pid();
  for (Micros pause = 1000; pause < 4 * one_second; pause *= 2) {
    const Result<Slot> slot = subscription_.read_slot();
    if (!slot || slot->reader_pid != pid || !pause_for(pause)) return;
  }
}

Result<void> PostgresLog::release(std::span<const Json> committed) {
  const bool has_copied = subscription_.end_copies();
  if (committed.empty() && !has_copied) return {};
  const Slot slot = TG_TRY(subscription_.read_slot());
  std::optional<Lsn> least;
  for (const Json& json : committed) {
    // A table that the slot can no longer serve must be copied, and so does not hold it back.
    const Result<LogPosition> position = LogPosition::from_json(json);
    if (position && slot.check_reaches(*position)) least = std::min(position->lsn, least.value_or(UINT64_MAX));
  }
  // After copies that have all failed, no table needs any of the log.
  if (has_copied && !least && slot.exists && !slot.is_invalid) least = slot.log_end;
  if (!least || *least == slot.confirmed) return {};
  if (slot.awaits_any_standby) rest();
  if (!stream_ || slot.reader_pid != stream_->pid()) return subscription_.advance(*least, nullptr);
  return subscription_.advance(*least, [&] { return stream_->confirm(std::min(*least, stream_->reached())); });
}

Result<LogHealth> PostgresLog::health(std::span<const Json> positions) {
  const Slot slot = TG_TRY(subscription_.read_slot());
  LogHealth health{.name = "slot " + slot.name, .end = format_lsn(slot.log_end)};
  if (slot.exists) health.held_bytes = slot.log_end - std::min(slot.kept_from, slot.log_end);
  for (const Json& json : positions) {
    health.lag_bytes.push_back([&]() -> Result<std::optional<int64_t>> {
      const LogPosition position = TG_TRY(LogPosition::from_json(json));
      TG_TRY(slot.check_reaches(position));
      return slot.log_end - position.lsn;
    }());
  }
  return health;
}

}  // namespace tidegate::postgres
