#include "sources/postgres/postgres_source.h"

#include <fmt/format.h>

#include "sources/postgres/catalog.h"
#include "sources/postgres/column_types.h"
#include "sources/postgres/copy_decoder.h"
#include "sources/postgres/log/postgres_log.h"
#include "sources/postgres/page_ranges.h"
#include "sources/postgres/postgres_cursor.h"

namespace tidegate::postgres {
namespace {

constexpr int first_server_to_scan_ranges = 140000;
constexpr int64_t most_bytes_to_count = int64_t{16} << 20;

// The transaction that holds the table's lock and the exported snapshot. Without the lock a TRUNCATE would make
// the tasks read no rows, with no error.
class SnapshotLease final : public Lease {
 public:
  SnapshotLease(Pool& pool, Pool::Transaction holder, std::string from_where, bool counts)
      : pool_(pool), holder_(std::move(holder)), from_where_(std::move(from_where)), counts_(counts) {}

  Result<int64_t> expected_rows() override {
    if (counts_) return number_in(TG_TRY(holder_->one_row("SELECT count(*)" + from_where_))[0]);
    const Json plan = TG_TRY(parse_json(*TG_TRY(holder_->one_row("EXPLAIN (FORMAT JSON) SELECT" + from_where_))[0]));
    return plan.at(0).at("Plan").at("Plan Rows").get<int64_t>();
  }

  Result<void> release() override { return pool_.finish(std::move(holder_)); }

 private:
  Pool& pool_;
  Pool::Transaction holder_;
  std::string from_where_;
  bool counts_;  // Else the planner's estimate must do, because counting would be a second scan of a large table.
};

Result<ReadStats> copy(Connection& connection, const Json& json, Sink& sink) {
  const RowQuery query = TG_TRY(RowQuery::from_json(json));
  CopyDecoder decoder(query, sink, connection.sends_raw_text());
  TG_TRY(connection.copy_out(fmt::format("COPY ({}) TO STDOUT (FORMAT binary)", query.sql),
                             [&](std::string_view message) { return decoder.take(message); }));
  return decoder.finish();
}

class PostgresSource final : public Source {
 public:
  PostgresSource(Address address, Names schemas) : pool_(std::move(address)), schemas_(std::move(schemas)) {}

  Result<void> connect(const SourceSpec& spec) {
    Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
    log_.emplace(pool_, TG_TRY(LogNames::choose(spec, transaction->database())));
    return pool_.finish(std::move(transaction));
  }

  ChangeLog* log() override { return &*log_; }

  Result<std::vector<TableName>> list_tables() override {
    Pool::Transaction transaction = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
    auto names = TG_TRY(postgres::list_tables(*transaction, schemas_));
    TG_TRY(pool_.finish(std::move(transaction)));
    return names;
  }

  Result<Plan> plan(const PlanRequest& request) override {
    const TableSpec& spec = request.table;
    if (spec.method == Method::log_based) return plan_copy(request);
    // READ COMMITTED, so that the lock and the cursor's mark both come before the snapshot.
    Pool::Transaction holder = TG_TRY(pool_.begin(Pool::Isolation::read_committed));
    const PostgresTable table = TG_TRY(lock_and_describe(*holder, spec));
    Selection selection = TG_TRY(Selection::make(request, table.relation));
    TG_TRY(selection.check_where([&](const std::string& sql) { return holder->query(sql).transform([](auto&&) {}); }));
    TG_TRY(choose_types(*holder, table, request.columns.get(), selection));

    std::optional<CursorStep> step;
    if (spec.method == Method::incremental) step = TG_TRY(step_postgres_cursor(*holder, request, table, selection));
    const ExportedSnapshot snapshot = TG_TRY(export_snapshot(*holder, table));
    std::string condition =
        step ? selection.or_any_value(changed_rows(*step, table, selection, snapshot), request.backfill) : "";

    Plan plan = selection.start_plan();
    // ALTER COLUMN ... USING gives a table new files and touches its columns. VACUUM FULL does only the first.
    if (table.relation.storage.empty()) plan.shape.storage = digest(snapshot.files);
    if (step) step->describe(spec, plan);
    if (request.window != nullptr) condition = TG_TRY(window_rows(*holder, request, table, selection, plan));
    if (table.hides_rows) {
      plan.warnings.emplace_back(
          "row-level security applies to this user, so only the rows that it may see are "
          "loaded. A role with BYPASSRLS reads them all");
    }
    if (step && snapshot.on_replica) {
      plan.warnings.emplace_back(
          "the source is a replica, where the primary's open transactions cannot be seen: only "
          "`lookback` guards against rows that commit late");
    }

    if (step && table.is_copy) {
      plan.warnings.emplace_back(
          "its rows come through a materialized view, a foreign table or a subscription, whose writers cannot be "
          "seen: only `lookback` guards against rows that arrive late");
    }

    const bool reads_all =
        plan.range ? plan.range->from == INT64_MIN : !step || !step->from || !request.backfill.empty();
    add_tasks(request, std::move(holder), {table, selection, snapshot, condition, reads_all}, plan);
    return plan;
  }

  Result<ReadStats> read(const Json& task, Sink& sink) override {
    Pool::Transaction reader = TG_TRY(pool_.begin(Pool::Isolation::repeatable_read));
    // An ALTER TABLE that waits for the lease would make us wait behind it, and the lease waits for us. The short
    // timeout breaks that circle: the run then lets go, and plans again.
    TG_TRY(reader->script(fmt::format(
        "SET TRANSACTION SNAPSHOT {}; SET LOCAL lock_timeout = '200ms'; SET LOCAL max_parallel_workers_per_gather = 0",
        enclose(task.at("snapshot").get<std::string>(), '\''))));
    ReadStats stats;
    for (const Json& query : task.at("queries")) stats.add(TG_TRY(copy(*reader, query, sink)));
    if (const auto earlier = task.find("earlier"); earlier != task.end()) {
      const Row untouched = TG_TRY(reader->one_row(earlier->at("count").get<std::string>()));
      if (parse_integer(*untouched[0]) == earlier->at("rows").get<int64_t>()) {
        sink.keep_all();
      } else {
        stats.bytes += TG_TRY(copy(*reader, earlier->at("keys"), sink)).bytes;
      }
    }
    TG_TRY(pool_.finish(std::move(reader)));
    return stats;
  }

 private:
  struct Reading {
    const PostgresTable& table;
    const Selection& selection;
    const ExportedSnapshot& snapshot;
    std::string condition;
    bool reads_all = true;
  };

  void add_tasks(const PlanRequest& request, Pool::Transaction holder, const Reading& reading, Plan& plan) {
    const auto& [table, selection, snapshot, condition, reads_all] = reading;
    const bool splits = reads_all && table.is_plain && snapshot.is_local_storage &&
                        holder->server_version() >= first_server_to_scan_ranges &&
                        (selection.has_key() || request.position.is_null());
    if (splits) {
      const bool resumable = request.table.method != Method::full && !plan.range && request.position.is_null() &&
                             selection.has_key() && tracks_writers(table, snapshot);
      plan.tasks = page_tasks(request, selection, snapshot, condition, resumable ? &plan.shape : nullptr);
    } else {
      plan.tasks.push_back({.work = {{"queries", selection.row_queries(condition)}}});
    }
    for (Task& task : plan.tasks) task.work["snapshot"] = snapshot.name;
    selection.add_repeats_query(condition, plan.tasks[0].work["queries"]);

    const bool counts = snapshot.is_local_storage && (!reads_all || snapshot.bytes < most_bytes_to_count);
    plan.lease = std::make_unique<SnapshotLease>(pool_, std::move(holder), selection.from_where(condition), counts);
  }

  Result<Plan> plan_copy(const PlanRequest& request) {
    auto [holder, logged] = TG_TRY(log_->start_copy(request));
    TG_TRY(choose_types(*holder, logged.table, request.columns.get(), logged.selection));
    const ExportedSnapshot snapshot = TG_TRY(export_snapshot(*holder, logged.table));
    Plan plan = logged.start_plan();
    add_tasks(request, std::move(holder), {logged.table, logged.selection, snapshot}, plan);
    return plan;
  }

  Pool pool_;
  Names schemas_;
  std::optional<PostgresLog> log_;
};

}  // namespace
}  // namespace tidegate::postgres

namespace tidegate {

Result<std::unique_ptr<Source>> open_postgres(const SourceSpec& spec) {
  auto source = std::make_unique<postgres::PostgresSource>(TG_TRY(postgres::Address::from_spec(spec)), spec.schemas);
  TG_TRY(source->connect(spec));
  return source;
}

}  // namespace tidegate
