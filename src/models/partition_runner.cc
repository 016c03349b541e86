#include "models/partition_runner.h"

#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "models/table_partitions.h"

namespace tidegate {
namespace {

constexpr int64_t enough_bytes = int64_t{120} << 20;

}  // namespace

PartitionRunner::PartitionRunner(const Model& model, Template::Scope scope, ModelSql& sql, int threads,
                                 std::function<void(int64_t)> on_rows)
    : model_(model),
      scope_(std::move(scope)),
      sql_(sql),
      on_rows_(std::move(on_rows)),
      connections_(model.partitions.concurrency > 0 ? model.partitions.concurrency : threads) {}

Result<PartitionRunner::Scripts> PartitionRunner::render(const Partition& partition) const {
  Template::Scope scope = scope_;
  scope.partition = partition.data;
  Scripts scripts;
  scripts.pre_exec = TG_TRY(ModelSql::Script::render(model_.pre_exec, scope));
  scripts.sql = TG_TRY(ModelSql::Script::render(model_.sql, scope));
  scripts.post_exec = TG_TRY(ModelSql::Script::render(model_.post_exec, scope));
  return scripts;
}

Result<ResultRows> PartitionRunner::attempt(SqlEngine& engine, const PartitionResult& one, const Scripts& scripts,
                                            ResultRoom& room) const {
  const Json& data = one.partition->data;
  if (model_.partitions.source == PartitionRules::Source::table) TG_TRY(TablePartitions::choose(engine, one.number));

  ModelSql::Frame frame;
  if (std::string by = model_.overwrite_by; !by.empty())
    frame = {"FROM (", fmt::format(") SELECT *, row({}\n)::VARCHAR AS {}", by, overwrite_column)};
  ResultRows rows(room);
  const auto take = [&](const Batch& batch) {
    on_rows_(batch->num_rows());
    return rows.add(batch);
  };
  const Result<void> read = sql_.run(engine, scripts.pre_exec, data, nullptr).and_then([&] {
    return sql_.run(engine, scripts.sql, data, take, frame);
  });
  const Result<void> closed = sql_.run(engine, scripts.post_exec, data, nullptr);
  if (!read && !closed && sql_.check())
    return fail(read.error().message + "\nand then: " + closed.error().message, read.error().hint);
  TG_TRY(read);
  TG_TRY(closed);
  return rows;
}

// DuckDB's regular expressions are those of Go.
Result<bool> PartitionRunner::is_worth_retrying(const Error& error) const {
  Names tests{"false"};
  std::string message = printable(error.message);
  for (const std::string& pattern : model_.retry.patterns)
    tests.push_back(fmt::format("regexp_matches({}, {})", enclose(message, '\''), enclose(pattern, '\'')));
  bool matches = false;
  TG_TRY(sql_.run(model_.home.file + ": if_error_matches", "SELECT 1 WHERE " + join(tests, " OR "),
                  [&](const Batch& rows) -> Result<void> {
                    matches = rows->num_rows() > 0;
                    return {};
                  }));
  return matches;
}

Result<ResultRows> PartitionRunner::run(SqlEngine& engine, const PartitionResult& one, const Scripts& scripts,
                                        ResultRoom& room) const {
  Micros delay = model_.retry.delay;
  for (int64_t number = 1;; ++number) {
    Result<ResultRows> rows = catching([&] { return attempt(engine, one, scripts, room); });
    if (rows || !sql_.check()) return rows;
    const Result<bool> retries = number < model_.retry.attempts ? is_worth_retrying(rows.error()) : false;
    if (!retries) rows.error().message += "\nand then: " + retries.error().message;
    if (!retries.value_or(false)) {
      if (number > 1) rows.error().message += fmt::format(" (after {} attempts)", number);
      return rows;
    }
    for (const Micros until = steady_now() + delay; steady_now() < until;)
      TG_TRY(sql_.check().and_then([] { return pause_for(one_second / 100); }));
    if (model_.retry.doubles) delay = std::min(delay * 2, one_day);
  }
}

Result<size_t> PartitionRunner::run_some(std::span<PartitionResult> due, ResultRoom& room, Micros length) {
  std::atomic<size_t> next = 0;
  const Micros until = steady_now() + length;
  const size_t workers = std::min(connections_.size(), due.size());
  for (size_t i = 0; i < workers; ++i) {
    if (!connections_[i]) connections_[i] = TG_TRY(sql_.connect());
  }
  TG_TRY(parallel_for(workers, static_cast<int>(workers), [&](size_t worker) -> Result<void> {
    while (sql_.check() && room.bytes < enough_bytes && steady_now() < until) {
      const size_t index = next++;
      if (index >= due.size()) break;
      PartitionResult& one = due[index];
      const Micros start = steady_now();
      one.started_at = now();
      Result<ResultRows> rows = render(*one.partition).and_then([&](const Scripts& scripts) {
        return run(*connections_[worker], one, scripts, room);
      });
      one.elapsed = steady_now() - start;
      if (rows || sql_.check()) one.rows = std::move(rows);
    }
    return {};
  }));
  return std::min(next.load(), due.size());
}

}  // namespace tidegate
