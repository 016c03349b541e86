#pragma once

#include "models/cluster_writer.h"
#include "models/partition_runner.h"
#include "sync/target.h"

namespace tidegate {

// Takes partitions' rows into a model's table. A rebuild may stage many times before its one commit.
class ModelWriter {
 public:
  // All must outlive it.
  ModelWriter(const Model& model, const Target& target, Table& table, TableRecord& record, bool rebuilds, int threads);
  ModelWriter(const ModelWriter&) = delete;
  ModelWriter& operator=(const ModelWriter&) = delete;
  ~ModelWriter();

  bool has_columns() const { return columns_ != nullptr; }

  // For rows that its tasks have left, which is in the handover that this gives. `check` is ClusterWriter's.
  const Handover& use(Cluster& cluster, std::function<Result<void>()> check);

  // Fits results to the table's columns by name, in their order and as `on_schema_change` says. The first of a rebuild
  // gives the columns. One that does not fit becomes a failure.
  Result<void> admit(std::span<Result<ResultRows>* const> results);

  // Writes files for those that succeeded. The stored rows of the partitions `replaced` are to go.
  Result<void> stage(std::span<const PartitionResult> results, Names replaced);

  // For a rebuild: carries over the stored rows of some partitions. False if they do not fit its columns.
  Result<bool> keep_stored(const Names& keys);

  // For a rebuild that replaces no rows by key. The first saves the last staging. The second takes up those of an
  // earlier run whose partitions `accept` agrees to. `settings` tells the rebuilds apart that can share them.
  Result<void> save_checkpoint(const std::string& settings, const Partitions& partitions);
  Result<void> resume(const std::string& settings, const std::function<bool(const Partitions&)>& accept);

  Result<void> commit(const Json& bookmark);

 private:
  struct Fit {
    Result<ResultRows>* result = nullptr;
    Schema columns;  // The table's, once it has this result.
    std::optional<ResultConversion> conversion;
    Names notes;
  };

  Result<Fit> fit_of(Result<ResultRows>& result) const;
  Result<void> settle(std::vector<Fit> fits);
  Result<Load*> begin_load(Names replaced);
  void clean_up();

  const Model& model_;
  const Target& target_;
  Table& table_;
  TableRecord& record_;
  bool rebuilds_;
  int threads_;
  std::optional<ClusterWriter> elsewhere_;
  Schema columns_;
  std::vector<std::unique_ptr<Load>> loads_;  // Since the last commit. Each may have more columns than the one before.
  std::vector<Staged> staged_;
  size_t last_staging_ = 0;  // Where in `staged_` it starts.
  bool has_checkpoints_ = false;
};

}  // namespace tidegate
