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

  bool succeeded() const { return rows && rows->has_value(); }
};

// Runs partitions' SQL, with their hooks and retries.
class PartitionRunner {
 public:
  // All three must outlive it.
  PartitionRunner(const Model& model, const ModelPlan& plan, ModelSql& sql, int threads,
                  std::function<void(int64_t)> on_rows);

  // Starts them in order, until `room` is full enough for a commit or `length` has passed. Gives how many it started.
  Result<size_t> run_some(std::span<PartitionResult> due, ResultRoom& room, Micros length);

 private:
  Result<ResultRows> attempt(SqlEngine& engine, const PartitionResult& one, ResultRoom& room);
  Result<ResultRows> run(SqlEngine& engine, const PartitionResult& one, ResultRoom& room);
  Result<bool> is_worth_retrying(const Error& error);

  const Model& model_;
  const ModelPlan& plan_;
  ModelSql& sql_;
  std::function<void(int64_t)> on_rows_;
  std::vector<std::optional<SqlEngine>> connections_;
};

}  // namespace tidegate
