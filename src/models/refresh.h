#pragma once

#include <set>

#include "models/model_writer.h"
#include "models/table_partitions.h"

namespace tidegate {

class Cluster;

// Runs the chosen partitions of a plan, and commits them in rounds: a rebuild of stored rows at its end, and anything
// else as it goes. A partition that fails is marked so in the plan, and does not fail this.
class Refresh {
 public:
  struct Context {
    const Model& model;
    const Target& target;
    const std::vector<Input>& inputs;
    const Ledgers& ledgers;
    ModelSql& sql;
    Table& table;
    TableRecord& record;
    int threads;
    std::function<void(int64_t)> on_rows;
    Cluster* cluster;  // May be null.
  };

  // `plan` must outlive it. `stored` is where the model stood, if anywhere.
  Refresh(Context context, ModelPlan& plan, std::optional<ModelPosition> stored);

  // `dropped` lose their rows.
  Result<void> run(std::vector<Partition*> chosen, const std::vector<Partition*>& dropped);

  // Works out the state from the committed rows, and commits that.
  Result<void> save_state();

  const std::vector<const Partition*>& failed() const { return failed_; }
  int64_t succeeded() const { return succeeded_; }
  int64_t dropped() const { return std::ssize(gone_); }

 private:
  std::string checkpoint_settings() const;
  Result<void> resume(std::vector<Partition*>& chosen);
  Result<std::vector<PartitionResult>> prepare(const std::vector<Partition*>& chosen);
  void drop(const Partition& partition);
  Result<void> admit(std::span<PartitionResult> results);
  Result<Partitions> take(std::span<PartitionResult> results);
  Result<void> end_round(std::span<PartitionResult> results, bool is_last, bool is_stopping);
  Result<bool> keep_rows_of_failed();
  Result<void> find_columns();
  Result<void> find_state();
  Result<void> commit();
  Result<void> check_patience();

  Context context_;
  const Model& model_;
  ModelPlan& plan_;
  std::optional<ModelPosition> stored_;
  ModelWriter writer_;
  bool is_atomic_;  // Nothing is committed before the end.
  bool saves_checkpoints_;
  bool ledger_has_changed_ = false;
  Names replaced_;
  std::set<std::string> gone_;
  std::vector<const Partition*> failed_;
  int64_t succeeded_ = 0;
  Micros give_up_at_ = INT64_MAX;  // On the cluster, by the steady clock.
};

}  // namespace tidegate
