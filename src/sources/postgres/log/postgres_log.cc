#include "sources/postgres/log/postgres_log.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "sources/postgres/column_types.h"

namespace tidegate::postgres {
namespace {

constexpr size_t longest_name = 63;

bool suits_a_slot(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_'; }

}  // namespace

Result<LogNames> LogNames::choose(const SourceSpec& spec, const std::string& database) {
  std::string pipeline = lower(spec.reader.substr(0, std::min<size_t>(spec.reader.find('@'), 30)));
  std::ranges::replace_if(pipeline, std::not_fn(suits_a_slot), '_');
  const std::string ours = fmt::format("tidegate_{}_{}", pipeline, digest(spec.reader + "\n" + database).substr(0, 8));
  LogNames names{.slot = ours, .publication = ours, .owns_publication = !spec.config.contains("publication")};
  for (const auto& [key, name] : {std::pair("replication_slot", &names.slot), {"publication", &names.publication}}) {
    const auto setting = spec.config.find(key);
    if (setting == spec.config.end()) continue;
    *name = setting->second.text;
    if (!name->empty() && name->size() <= longest_name && std::ranges::all_of(names.slot, suits_a_slot)) continue;
    return fail(ErrorKind::config, fmt::format("{}: {} cannot be {}", setting->second.origin, key, quote(*name)),
                "write at most 63 small letters, digits and underscores");
  }
  return names;
}

Result<Slot> PostgresLog::read_slot() {
  Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  Slot slot = TG_TRY(Slot::read(*transaction, names_.slot));
  TG_TRY(pool_.finish(std::move(transaction)));
  return slot;
}

// In one transaction, and in a session of its own, since the pool's cannot write.
Result<void> PostgresLog::administer(const std::string& sql) {
  const std::unique_ptr<Connection> connection = TG_TRY(Connection::open(pool_.address()));
  return connection->script("BEGIN READ WRITE; SET LOCAL lock_timeout = '20s'; " + sql + " COMMIT");
}

Result<CopyStart> PostgresLog::inspect(const PlanRequest& request, Pool::Transaction transaction) {
  TG_TRY(check_wal_level(*transaction));
  const Publication publication = TG_TRY(Publication::read(*transaction, names_.publication));
  LoggedTable logged = TG_TRY(LoggedTable::inspect(*transaction, request, publication));
  return CopyStart{std::move(transaction), std::move(logged)};
}

// The publication comes before the slot: changes are decoded with the publication as it was when they were made.
Result<std::unique_ptr<Connection>> PostgresLog::set_up(const PlanRequest& request) {
  auto [transaction, logged] = TG_TRY(inspect(request, TG_TRY(pool_.begin(Pool::Isolation::read_committed))));
  const Publication publication = TG_TRY(Publication::read(*transaction, names_.publication));
  const std::string sql = publication.sql_to_add(logged.table, transaction->server_version());
  const Row user = TG_TRY(transaction->one_row(
      "SELECT quote_ident(rolname), rolreplication OR rolsuper FROM pg_roles WHERE rolname = session_user"));
  TG_TRY(Slot::read(*transaction, names_.slot));
  TG_TRY(pool_.finish(std::move(transaction)));

  Result<std::unique_ptr<Connection>> replication = open_replication(pool_.address());
  if (!replication && user[1] != "t") {
    replication.error().hint = for_administrator(trim(fmt::format("ALTER ROLE {} REPLICATION; {}", *user[0], sql)));
  }
  if (!replication) return replication;
  if (Result<void> published = sql.empty() ? Result<void>() : administer(sql); !published) {
    // Another run may have done some of it at the same moment.
    transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
    const Publication newer = TG_TRY(Publication::read(*transaction, names_.publication));
    if (newer.sql_to_add(logged.table, transaction->server_version()) != sql)
      published.error().kind = ErrorKind::conflict;
    published.error().hint = for_administrator(sql);
    return std::unexpected(within("cannot publish it", std::move(published)).error());
  }
  TG_TRY(ensure_slot(**replication, names_.slot));
  return replication;
}

Result<CopyStart> PostgresLog::start_copy(const PlanRequest& request) {
  if (request.dry_run) return inspect(request, TG_TRY(pool_.begin(Pool::Isolation::repeatable_read)));
  const std::scoped_lock lock(copy_mutex_);
  const std::unique_ptr<Connection> replication = TG_TRY(set_up(request));
  // The lock can only follow the snapshot: a slot waits for an ALTER TABLE that would wait for the lock.
  auto [holder, place] = TG_TRY(begin_at_log_place(*replication, pool_));
  CopyStart start = TG_TRY(inspect(request, std::move(holder)));
  Pool::Transaction present = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  const PostgresTable& table = start.logged.table;
  if (TG_TRY(table_version(*start.holder, table)) != TG_TRY(table_version(*present, table))) {
    return fail(ErrorKind::conflict, "it was altered or emptied just as its copy began");
  }
  TG_TRY(pool_.finish(std::move(present)));
  LogPosition& position = start.logged.position;
  if (position.marks.empty() || !position.marks[0].starts_with("publication")) {
    return fail(fmt::format("publication {} does not send its changes under its own name", quote(names_.publication)),
                "if it is a partition whose root is published too, load only one of the two in this pipeline");
  }
  position.lsn = place;
  position.slot = names_.slot;
  return start;
}

Result<Plan> PostgresLog::plan_table(Connection& connection, const LogTable& table, const Slot& slot,
                                     const Publication& publication, Planned& planned) {
  const LogPosition before = TG_TRY(LogPosition::from_json(table.position));
  LoggedTable logged = TG_TRY(LoggedTable::inspect(connection, {.table = table.spec}, publication));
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
  planned = {logged.for_decoding(plan, table.shape, connection.sends_raw_text()), logged.position, copy_cause};
  const auto is_redeclared = [&](const auto& now) {
    return table.shape.types.contains(now.first) && table.shape.types.at(now.first) != now.second;
  };
  planned.decoded.will_be_copied = !copy_cause.empty() || std::ranges::any_of(plan.shape.types, is_redeclared);
  planned.decoded.from = planned.position.lsn = before.lsn;
  planned.decoded.strict = table.spec.strict;
  planned.position.slot = names_.slot;
  return plan;
}

Result<std::vector<Result<Plan>>> PostgresLog::plan(std::span<const LogTable> tables) {
  Pool::Transaction holder = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  const Slot slot = TG_TRY(Slot::read(*holder, names_.slot));
  if (stream_ && slot.reader_pid != stream_->pid()) stream_.reset();
  const Publication publication = TG_TRY(Publication::read(*holder, names_.publication));
  planned_.assign(tables.size(), {});
  std::vector<Result<Plan>> plans;
  for (size_t i = 0; i < tables.size(); ++i) {
    TG_TRY(holder->script("SAVEPOINT one_table"));
    plans.push_back(plan_table(*holder, tables[i], slot, publication, planned_[i]));
    TG_TRY(holder->script(plans.back() ? "RELEASE one_table" : "ROLLBACK TO one_table; RELEASE one_table"));
  }
  // The tables are still locked, so they are at this place just as they were described.
  end_ = TG_TRY(mark_log_end(pool_));
  TG_TRY(pool_.finish(std::move(holder)));
  return plans;
}

Result<LogRead> PostgresLog::read_stream(std::span<ChangeSink* const> sinks, const std::function<bool()>& enough) {
  Lsn from = end_;
  for (size_t i = 0; i < sinks.size(); ++i) {
    if (sinks[i] != nullptr) from = std::min(from, planned_[i].position.lsn);
  }
  if (stream_ && stream_->reached() > from) rest();
  if (!stream_) stream_ = TG_TRY(WalStream::start(pool_.address(), names_.slot, names_.publication, from));
  // The server starts later than it is asked to, with no word, if the slot has moved. Now that we hold it, it cannot.
  if (TG_TRY(read_slot()).confirmed > from) return fail(ErrorKind::conflict, "the slot moved as the run began");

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
    const Result<Slot> slot = read_slot();
    if (!slot || slot->reader_pid != pid || !pause_for(pause)) return;
  }
}

Result<void> PostgresLog::release(std::span<const Json> committed) {
  const Slot slot = TG_TRY(read_slot());
  std::optional<Lsn> least;
  for (const Json& json : committed) {
    // A table that the slot can no longer serve must be copied, and so does not hold it back.
    const Result<LogPosition> position = LogPosition::from_json(json);
    if (position && slot.check_reaches(*position)) least = std::min(position->lsn, least.value_or(UINT64_MAX));
  }
  if (!least || *least == slot.confirmed) return {};
  if (stream_ && slot.reader_pid == stream_->pid()) return stream_->confirm(std::min(*least, stream_->reached()));

  // Unlike a confirmation, this also frees the WAL at once, rather than when the slot is next read.
  Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  const Result<Rows> advanced = transaction->query(
      "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots"
      " WHERE slot_name = $1 AND confirmed_flush_lsn < $2",
      {names_.slot, format_lsn(*least)});
  if (advanced) return pool_.finish(std::move(transaction));
  if (advanced.error().kind == ErrorKind::conflict) return {};  // Another run has the slot, and will do this.
  return std::unexpected(advanced.error());
}

Result<void> PostgresLog::keep_only(std::span<const TableName> tables) {
  if (!names_.owns_publication) return {};
  Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  Json names = Json::array();
  for (const TableName& name : tables) names.push_back(qualified(name.schema, name.table));
  const Row unwanted = TG_TRY(transaction->one_row(
      "SELECT string_agg('ONLY ' || prrelid::regclass::text, ', ')"
      " FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1"
      " AND NOT EXISTS (SELECT FROM json_array_elements_text($2) AS name WHERE to_regclass(name) = prrelid)",
      {names_.publication, compact_json(names)}));
  TG_TRY(pool_.finish(std::move(transaction)));
  if (!unwanted[0]) return {};
  const std::string sql =
      fmt::format("ALTER PUBLICATION {} DROP TABLE {};", enclose(names_.publication, '"'), *unwanted[0]);
  Result<void> dropped = within("tables that have left the pipeline are still published", administer(sql));
  if (!dropped) dropped.error().hint = for_administrator(sql);
  return dropped;
}

Result<LogHealth> PostgresLog::health(std::span<const Json> positions) {
  const Slot slot = TG_TRY(read_slot());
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

Result<Names> PostgresLog::drop() {
  Names dropped;
  if (TG_TRY(read_slot()).exists) {
    TG_TRY(within("cannot drop slot " + names_.slot,
                  administer(fmt::format("SELECT pg_drop_replication_slot('{}');", names_.slot))));
    dropped.push_back("slot " + names_.slot);
  }
  // One that an administrator had to make stays: it costs nothing, and we could not make it again.
  Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  const Rows ours = TG_TRY(transaction->query(
      "SELECT FROM pg_publication WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE')", {names_.publication}));
  TG_TRY(pool_.finish(std::move(transaction)));
  if (!names_.owns_publication || ours.empty()) return dropped;
  TG_TRY(administer(fmt::format("DROP PUBLICATION {};", enclose(names_.publication, '"'))));
  dropped.push_back("publication " + names_.publication);
  return dropped;
}

}  // namespace tidegate::postgres
