#include "sources/mysql/mysql_source.h"

#include <algorithm>
#include <ranges>

#include "base/random.h"
#include "sources/mysql/binlog.h"
#include "sources/mysql/bytes.h"
#include "sources/mysql/key_ranges.h"
#include "sources/mysql/mysql_cursor.h"
#include "sources/mysql/row_decoder.h"
#include "sources/mysql/snapshot.h"

namespace tidegate::mysql {
namespace {

constexpr int64_t most_bytes_to_count = int64_t{16} << 20;

// The sessions of the snapshots that are open, by the name that their tasks know. Threads may share it.
class OpenSnapshots {
 public:
  std::string add(std::vector<Session> sessions) {
    const std::scoped_lock lock(mutex_);
    std::string name = random_uuid();
    sizes_[name] = static_cast<int>(sessions.size());
    idle_[name] = std::move(sessions);
    return name;
  }

  int sessions() {
    const std::scoped_lock lock(mutex_);
    return std::ranges::fold_left(std::views::values(sizes_), 0, std::plus());
  }

  // A snapshot has a session for each of its tasks that can run at once.
  Result<Session> take(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto found = idle_.find(name);
    if (found == idle_.end() || found->second.empty()) {
      return fail(ErrorKind::conflict, "its snapshot is not open in this process", "run again");
    }
    Session session = std::move(found->second.back());
    found->second.pop_back();
    return session;
  }

  void put_back(const std::string& name, Session session) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = idle_.find(name); found != idle_.end()) found->second.push_back(std::move(session));
  }

  std::vector<Session> remove(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    sizes_.erase(name);
    auto entry = idle_.extract(name);
    return entry ? std::move(entry.mapped()) : std::vector<Session>();
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<Session>> idle_;
  std::map<std::string, int> sizes_;
};

class SnapshotLease final : public Lease {
 public:
  // Without `count_sql` the estimate must do, because counting would be a second scan of a large table.
  SnapshotLease(Pool& pool, OpenSnapshots& open, std::string name, std::string count_sql, int64_t estimate)
      : pool_(pool), open_(open), name_(std::move(name)), count_sql_(std::move(count_sql)), estimate_(estimate) {}
  SnapshotLease(const SnapshotLease&) = delete;
  SnapshotLease& operator=(const SnapshotLease&) = delete;
  ~SnapshotLease() override { open_.remove(name_); }

  Result<int64_t> expected_rows() override {
    if (count_sql_.empty()) return estimate_;
    Session session = TG_TRY(open_.take(name_));
    const Row count = TG_TRY(session->one_row(count_sql_));
    open_.put_back(name_, std::move(session));
    return number_in(count[0]);
  }

  Result<void> release() override {
    for (Session& session : open_.remove(name_)) {
      TG_TRY(session->execute("COMMIT"));
      pool_.give_back(std::move(session));
    }
    return {};
  }

 private:
  Pool& pool_;
  OpenSnapshots& open_;
  std::string name_;
  std::string count_sql_;
  int64_t estimate_;
};

Result<Names> definitions(Connection& connection) {
  Names packets;
  for (std::string_view packet; !is_end(packet = TG_TRY(connection.packet()));) packets.emplace_back(packet);
  return packets;
}

Result<ReadStats> copy(Connection& connection, const RowQuery& query, const std::vector<ColumnType>& types,
                       Sink& sink) {
  RowDecoder decoder(query, types, sink);
  TG_TRY(connection.send(Connection::Command::prepare, query.sql));
  Bytes prepared(TG_TRY(connection.packet()).substr(1));
  const std::string statement(prepared.take(4));
  TG_TRY(decoder.describe(TG_TRY(definitions(connection))));

  // With no cursor, and once.
  TG_TRY(connection.send(Connection::Command::execute, statement + '\0' + as_little_endian(1, 4)));
  TG_TRY(connection.packet());
  // MariaDB does not repeat definitions that still hold.
  if (const Names again = TG_TRY(definitions(connection)); !again.empty()) TG_TRY(decoder.describe(again));
  for (std::string_view packet; !is_end(packet = TG_TRY(connection.packet()));) TG_TRY(decoder.take(packet));
  TG_TRY(connection.send(Connection::Command::close_statement, statement));
  return decoder.finish();
}

class MysqlSource final : public Source {
 public:
  explicit MysqlSource(Address address) : pool_(std::move(address)), log_(open_binlog(pool_, charsets_)) {}

  Result<void> connect() {
    pool_.give_back(TG_TRY(pool_.borrow()));
    return {};
  }

  Result<std::vector<TableName>> list_tables() override {
    Session session = TG_TRY(pool_.borrow());
    auto names = TG_TRY(mysql::list_tables(*session, pool_.address()));
    pool_.give_back(std::move(session));
    return names;
  }

  Result<Plan> plan(const PlanRequest& request) override {
    Session control = TG_TRY(pool_.borrow());
    Plan plan = TG_TRY(plan_with(*control, request));
    pool_.give_back(std::move(control));
    return plan;
  }

  Result<ReadStats> read(const Json& task, Sink& sink) override {
    const auto snapshot = task.at("snapshot").get<std::string>();
    Session session = TG_TRY(snapshots_.take(snapshot));
    ReadStats stats;
    for (const Json& json : task.at("queries")) {
      const RowQuery query = TG_TRY(RowQuery::from_json(json));
      std::vector<ColumnType> types;
      types.reserve(query.columns.size());
      for (const Output& column : query.columns) {
        types.push_back(TG_TRY(charsets_.type_of(*session, task.at("types").at(column.name).get<std::string>())));
      }
      stats.add(TG_TRY(copy(*session, query, types, sink)));
    }
    snapshots_.put_back(snapshot, std::move(session));
    return stats;
  }

  ChangeLog* log() override { return log_.get(); }

 private:
  Result<Plan> plan_with(Connection& control, const PlanRequest& request) {
    const TableSpec& spec = request.table;
    const MysqlTable table = TG_TRY(describe(control, pool_.address(), charsets_, spec));
    Selection selection = TG_TRY(select_columns(request, table));
    TG_TRY(selection.check_where([&](const std::string& sql) { return control.execute(sql); }));
    Plan plan = selection.start_plan();

    std::string condition;
    bool reads_all = true;
    std::optional<LogSettings> log;
    if (spec.method == Method::incremental) {
      const CursorStep step = TG_TRY(step_mysql_cursor(control, transactions_, request, table, selection));
      step.describe(spec, plan);
      condition = selection.or_any_value(changed_rows(step, table, selection), request.backfill);
      reads_all = !step.from || !request.backfill.empty();
    } else if (request.window != nullptr) {
      condition = TG_TRY(window_rows(control, request, table, selection, plan));
      reads_all = plan.range->from == INT64_MIN;
    } else if (spec.method == Method::log_based) {
      log = TG_TRY(log_settings(control));
      TG_TRY(check_log(control, *log));
      plan.warnings = TG_TRY(check_logged_table(control, *log, TG_TRY(log_end(control)), spec, table, plan.key));
    }

    const bool splits = reads_all && !request.dry_run && (selection.has_key() || request.position.is_null());
    const Names ranges = splits ? TG_TRY(key_ranges(control, table, request.threads)) : Names{""};
    // Tables are planned at once, and each holds its sessions until it is read. The server has only so many.
    const int spare = std::clamp(3 * request.threads - snapshots_.sessions(), 1, std::max(request.threads, 1));
    const size_t wanted = std::min(ranges.size(), static_cast<size_t>(spare));
    // A dry run locks nothing, so its position is only about right.
    Snapshot snapshot = TG_TRY(take_snapshot(pool_, control, table, wanted, log && !request.dry_run));
    plan.warnings.insert(plan.warnings.end(), snapshot.warnings.begin(), snapshot.warnings.end());
    const size_t tasks = std::ssize(snapshot.sessions) < request.threads ? snapshot.sessions.size() : ranges.size();
    if (!table.is_defined_as(TG_TRY(describe(control, pool_.address(), charsets_, spec)))) {
      return fail(ErrorKind::conflict, "it was altered as its snapshot was being taken", "run again");
    }
    if (log) {
      const LogEnd at = snapshot.at ? *snapshot.at : TG_TRY(log_end(control));
      plan.position = TG_TRY(position_of_copy(control, pool_.address(), *log, at, table)).to_json();
    }

    Json types = Json::object();
    for (const SelectedColumn& column : selection.columns()) {
      types[column.output.name] = table.relation.columns[column.index].declared;
    }
    const std::string name = snapshots_.add(std::move(snapshot.sessions));
    const bool counts = !reads_all || table.bytes < most_bytes_to_count;
    plan.lease = std::make_unique<SnapshotLease>(
        pool_, snapshots_, name, counts ? "SELECT COUNT(*)" + selection.from_where(condition) : "", table.rows);
    plan.tasks.assign(tasks, Task{.work = {{"snapshot", name}, {"types", types}, {"queries", Json::array()}}});
    for (size_t i = 0; i < ranges.size(); ++i) {
      Json& queries = plan.tasks[i * tasks / ranges.size()].work["queries"];
      for (const Json& query : selection.row_queries(all_of({ranges[i], condition}))) queries.push_back(query);
    }
    selection.add_repeats_query(condition, plan.tasks[0].work["queries"]);
    return plan;
  }

  Pool pool_;
  Charsets charsets_;
  TransactionLister transactions_;
  OpenSnapshots snapshots_;
  std::unique_ptr<ChangeLog> log_;
};

}  // namespace
}  // namespace tidegate::mysql

namespace tidegate {

Result<std::unique_ptr<Source>> open_mysql(const SourceSpec& spec) {
  auto source = std::make_unique<mysql::MysqlSource>(TG_TRY(mysql::Address::from_spec(spec)));
  TG_TRY(source->connect());
  return source;
}

}  // namespace tidegate
