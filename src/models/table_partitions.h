#pragma once

#include <span>

#include "models/model_sql.h"
#include "models/partition.h"

namespace tidegate {

// The partitions of `partitions.table`: which of them have changed, and the rows of each.
class TablePartitions {
 public:
  // All three must outlive it.
  TablePartitions(const Model& model, const Input& input, ModelSql& sql);

  // Of a table that holds versions of its rows, or keeps no old files, snapshots do not tell which partition a row has
  // left. `all` then gives each a fingerprint of its rows instead.
  bool has_snapshots_to_compare() const;

  // Those that have rows.
  Result<Partitions> all();

  // Those in which rows came or went, with the range of those rows. Nothing if the snapshots for that are gone.
  Result<std::optional<Partitions>> changed_since(int64_t snapshot);

  // Sets the rows of `wanted` aside, in one pass, and counts them. From then on the table's name stands for those of
  // the one that a connection has chosen.
  Result<std::vector<int64_t>> gather(std::span<const Partition* const> wanted);
  static Result<void> choose(SqlEngine& connection, size_t index);

 private:
  std::string fields() const;
  std::string weighed(const std::string& rows, int sign) const;
  Result<Partitions> group(const Names& parts, bool by_difference);
  Result<std::vector<std::pair<int64_t, int64_t>>> steps_since(int64_t snapshot) const;
  std::string within_ranges(const std::string& rows, std::span<const Partition* const> wanted) const;

  const PartitionRules& rules_;
  const Input& input_;
  ModelSql& sql_;
  Schema columns_;
  std::string alias_;
  std::shared_ptr<arrow::Field> ranged_;  // A column that `by` reads, and that files have bounds for. May be null.
};

}  // namespace tidegate
