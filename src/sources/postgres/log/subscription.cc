#include "sources/postgres/log/subscription.h"

#include <fmt/format.h>

#include <algorithm>

#include "sources/postgres/log/wal_stream.h"

namespace tidegate::postgres {
namespace {

constexpr size_t longest_name = 63;

// The published tables that are not wanted, and those whose updates and deletes fail for lack of a replica identity.
constexpr const char* unwanted_sql = R"(
  SELECT prrelid::regclass::text, is_wanted
  FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid, LATERAL (
    SELECT EXISTS (SELECT FROM json_array_elements_text($2) AS name WHERE to_regclass(name) = prrelid)) AS _(is_wanted)
  WHERE pubname = $1 AND (NOT is_wanted OR EXISTS (
    WITH RECURSIVE tree(id) AS (SELECT prrelid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id)
    SELECT FROM tree JOIN pg_class c ON c.oid = id
    WHERE relkind = 'r' AND (id = prrelid OR relispartition) AND relreplident <> 'f' AND NOT EXISTS (
      SELECT FROM pg_index WHERE indrelid = id AND indisvalid AND indimmediate
        AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident ELSE false END))))";

bool suits_a_slot(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_'; }

}  // namespace

Result<LogNames> LogNames::choose(const SourceSpec& spec, const std::string& database) {
  std::string pipeline = lower(spec.reader.substr(0, std::min<size_t>(spec.reader.find('@'), 30)));
  std::ranges::replace_if(pipeline, std::not_fn(suits_a_slot), '_');
  const std::string ours = fmt::format("tidegate_{}_{}", pipeline, digest(spec.reader + "\n" + database).substr(0, 8));
  LogNames names{.slot = ours, .publication = ours, .ours = ours};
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

Result<Slot> Subscription::read_slot(const std::string& name) {
  Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  Slot slot = TG_TRY(Slot::read(*transaction, name));
  TG_TRY(pool_.finish(std::move(transaction)));
  return slot;
}

Result<Rows> Subscription::ask(const std::string& sql, const Names& parameters) {
  Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  Rows rows = TG_TRY(transaction->query(sql, parameters));
  TG_TRY(pool_.finish(std::move(transaction)));
  return rows;
}

// In one transaction, and in a session of its own, since the pool's cannot write.
Result<void> Subscription::administer(const std::string& sql) {
  const std::unique_ptr<Connection> connection = TG_TRY(Connection::open(pool_.address()));
  return connection->script("BEGIN READ WRITE; SET LOCAL lock_timeout = '20s'; " + sql + " COMMIT");
}

Result<HeldTable> Subscription::inspect(const PlanRequest& request, Pool::Transaction transaction) const {
  const Publication publication = TG_TRY(Publication::read(*transaction, names_.publication));
  LoggedTable logged = TG_TRY(LoggedTable::inspect(*transaction, request, publication));
  return HeldTable{std::move(transaction), std::move(logged)};
}

// Empty if the table is published.
Result<std::string> Subscription::sql_to_publish(const PlanRequest& request) {
  auto [transaction, logged] = TG_TRY(inspect(request, TG_TRY(pool_.begin(Pool::Isolation::read_committed))));
  TG_TRY(check_wal_level(*transaction));
  TG_TRY(Slot::read(*transaction, names_.slot));
  const Publication publication = TG_TRY(Publication::read(*transaction, names_.publication));
  std::string sql = logged.is_published ? "" : publication.sql_to_add(logged.table, transaction->server_version());
  TG_TRY(pool_.finish(std::move(transaction)));
  return sql;
}

// The publication comes before the slot: changes are decoded with the publication as it was when they were made.
Result<std::unique_ptr<Connection>> Subscription::set_up(const PlanRequest& request) {
  const std::string sql = TG_TRY(sql_to_publish(request));
  Result<std::unique_ptr<Connection>> replication = open_replication(pool_.address());
  if (!replication) {
    const char* lacks_right =
        "SELECT quote_ident(rolname) FROM pg_roles WHERE rolname = session_user AND NOT (rolreplication OR rolsuper)";
    for (const Row& user : TG_TRY(ask(lacks_right))) {
      replication.error().hint = for_administrator(trim(fmt::format("ALTER ROLE {} REPLICATION; {}", *user[0], sql)));
    }
    return replication;
  }
  if (Result<void> published = sql.empty() ? Result<void>() : administer(sql); !published) {
    // Another run may have done some of it at the same moment.
    if (TG_TRY(sql_to_publish(request)) != sql) published.error().kind = ErrorKind::conflict;
    published.error().hint = for_administrator(sql);
    return std::unexpected(within("cannot publish it", std::move(published)).error());
  }
  if (!copy_guard_) {
    std::unique_ptr<Connection> guard = TG_TRY(Connection::open(pool_.address()));
    if (guard->server_version() >= 140000) TG_TRY(guard->script("SET idle_session_timeout = 0"));
    TG_TRY(guard->query("SELECT pg_advisory_lock_shared(hashtext('tidegate'), hashtext($1))", {names_.slot}));
    copy_guard_ = std::move(guard);
  }
  TG_TRY(ensure_slot(**replication, names_.slot, request.on_wait));
  return replication;
}

Result<HeldTable> Subscription::hold_at_log_place(const PlanRequest& request) {
  const std::unique_ptr<Connection> replication = TG_TRY(set_up(request));
  // The lock can only follow the snapshot: a slot waits for an ALTER TABLE that would wait for the lock.
  auto [holder, place] = TG_TRY(begin_at_log_place(*replication, pool_, request.on_wait));
  HeldTable held = TG_TRY(inspect(request, std::move(holder)));
  Pool::Transaction present = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  if (!held.logged.is_published || held.logged.version != TG_TRY(table_version(*present, held.logged.table))) {
    return fail(ErrorKind::conflict, "it was altered or emptied just as its copy began");
  }
  TG_TRY(pool_.finish(std::move(present)));
  held.logged.position.lsn = place;
  held.logged.position.slot = names_.slot;
  return held;
}

Result<HeldTable> Subscription::start_copy(const PlanRequest& request) {
  if (request.dry_run) {
    TG_TRY(sql_to_publish(request));
    return inspect(request, TG_TRY(pool_.begin(Pool::Isolation::repeatable_read)));
  }
  const std::scoped_lock lock(copy_mutex_);
  if (waited_in_vain_) return std::unexpected(*waited_in_vain_);
  Result<HeldTable> held = hold_at_log_place(request);
  if (!held && held.error().kind == ErrorKind::unavailable) waited_in_vain_ = held.error();
  return held;
}

bool Subscription::end_copies() {
  waited_in_vain_.reset();
  const std::unique_ptr<Connection> guard = std::exchange(copy_guard_, nullptr);
  // Closing it would free the lock only a moment later. A session that is broken has lost it already.
  return guard && guard->script("SELECT pg_advisory_unlock_all()").has_value();
}

Result<void> Subscription::advance(Lsn place, const std::function<Result<void>()>& confirm) {
  Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
  const char* try_lock = "SELECT pg_try_advisory_xact_lock(hashtext('tidegate'), hashtext($1))";
  if (TG_TRY(transaction->one_row(try_lock, {names_.slot}))[0] != "t") return pool_.finish(std::move(transaction));
  // Unlike a confirmation, this also frees the WAL at once, rather than when the slot is next read.
  const char* move_slot =
      "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots"
      " WHERE slot_name = $1 AND confirmed_flush_lsn < $2";
  Result<void> moved =
      confirm ? confirm() : transaction->query(move_slot, {names_.slot, format_lsn(place)}).transform([](auto&&) {});
  if (moved) return pool_.finish(std::move(transaction));
  return moved.error().kind == ErrorKind::conflict ? Result<void>() : moved;
}

Result<Names> Subscription::unpublish_all_but(std::span<const TableName> tables) {
  Json names = Json::array();
  for (const TableName& name : tables) names.push_back(qualified(name.schema, name.table));
  Names unwanted;
  Names warnings;
  for (const Row& row : TG_TRY(ask(unwanted_sql, {names_.publication, compact_json(names)}))) {
    unwanted.push_back("ONLY " + *row[0]);
    if (row[1] != "t") continue;
    warnings.push_back(fmt::format("{} has been taken out of the publication, so that it can be written to", *row[0]));
  }
  if (unwanted.empty()) return {};
  const std::string sql =
      fmt::format("ALTER PUBLICATION {} DROP TABLE {};", enclose(names_.publication, '"'), join(unwanted, ", "));
  const Result<void> dropped = within("tables that are not followed are still published", administer(sql));
  if (!dropped) return fail(dropped.error().message, for_administrator(sql));
  return warnings;
}

Result<Names> Subscription::keep_only(std::span<const TableName> tables) {
  const bool slot_is_ours = names_.slot == names_.ours;
  Names warnings;
  if (tables.empty() && slot_is_ours) {
    const Names dropped = TG_TRY(drop());
    if (!dropped.empty()) warnings.push_back(listing("no table is log_based any more, so these are dropped:", dropped));
  }
  const std::string& idle = tables.empty() ? names_.slot : names_.ours;
  if (!slot_is_ours && TG_TRY(read_slot(idle)).exists) {
    warnings.push_back(fmt::format("slot {0} is not read any more, and keeps WAL; {1}", idle,
                                   for_administrator("SELECT pg_drop_replication_slot('" + idle + "');")));
  }
  if (names_.publication != names_.ours) return warnings;
  for (std::string& warning : TG_TRY(unpublish_all_but(tables))) warnings.push_back(std::move(warning));
  return warnings;
}

Result<Names> Subscription::drop() {
  Names dropped;
  for (const std::string& slot : {names_.slot, names_.ours}) {
    if (!TG_TRY(read_slot(slot)).exists) continue;
    TG_TRY(within("cannot drop slot " + slot, administer(fmt::format("SELECT pg_drop_replication_slot('{}');", slot))));
    dropped.push_back("slot " + slot);
  }
  // One that an administrator had to make stays, since we could not make it again.
  if (!TG_TRY(ask("SELECT FROM pg_publication WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE')", {names_.ours}))
           .empty()) {
    TG_TRY(administer(fmt::format("DROP PUBLICATION {};", names_.ours)));
    dropped.push_back("publication " + names_.ours);
  }
  return dropped;
}

}  // namespace tidegate::postgres
