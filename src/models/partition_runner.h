#pragma once

#include <optional>
#include <span>

#include "models/model_plan.h"
#include "models/result_rows.h"

namespace tidegate {

struct PartitionResult {
  Partition* partition = nullptr;
  size_t number = 0;  // Among those that TablePartitions has gathered.

  std::optional<Result<ResultRows>> rows;  // Nothing if it has not run to its end.
  Micros started_at = 0;
  Micros elapsed = 0;
  bool is_emptied = false;  // It was not run, since a worker found no rows of the followed table for it.

  bool has_ended() const { return rows || is_emptied; }
  bool succeeded() const { return rows && rows->has_value(); }
};

// Runs partitions' SQL, with their hooks and retries.
class PartitionRunner {
 public:
  struct Scripts {
    std::optional<ModelSql::Script> pre_exec, sql, post_exec;
  };

  // `model` and `sql` must outlive it.
  PartitionRunner(const Model& model, Template::Scope scope, ModelSql& sql, int threads,
                  std::function<void(int64_t)> on_rows);

  Result<Scripts> render(const Partition& partition) const;
  Result<ResultRows> run(SqlEngine& engine, const PartitionResult& one, const Scripts& scripts, ResultRoom& room) const;

  // Starts them in order, until `room` is full enough for a commit or `length` has passed. Gives how many it started.
  Result<size_t> run_some(std::span<PartitionResult> due, ResultRoom& room, Micros length);

 private:
  Result<ResultRows> attempt(SqlEngine& engine, const PartitionResult& one, const Scripts& scripts,
                             ResultRoom& room) const;
  Result<bool> is_worth_retrying(const Error& error) const;

  const Model& model_;
  Template::Scope scope_;
  ModelSql& sql_;
  std::function<void(int64_t)> on_rows_;
  std::vector<std::optional<SqlEngine>> connections_;
};

}  // namespace tidegate
