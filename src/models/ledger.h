#pragma once

#include <map>

#include "models/inputs.h"
#include "models/partition.h"
#include "sync/bookmark.h"

namespace tidegate {

// Where a model stands. It is the position in its table's bookmark.
struct ModelPosition {
  std::string definition;  // These two as Model has them, the first with those of the models that it reads.
  std::string shape;
  std::map<std::string, InputVersion> inputs;
  bool is_first_build = false;  // Partitions of it are still to run.

  Json state;
  bool state_is_due = false;  // The rows are committed, but the state that follows from them is not.

  std::string ledger;   // Its name.
  std::string listing;  // Of a glob, if no partition is due. While it is the same, the ledger need not be opened.
  std::map<std::string, int64_t> counts;  // Of partitions, by status.

  Json to_json() const;
  static Result<ModelPosition> from_json(const Json& json);
};

// A model's lists of partitions, under .tidegate/ledgers/<model>/. Each belongs to the commit that names it.
class Ledgers {
 public:
  // `store` must outlive it.
  Ledgers(Store& store, const std::string& model) : store_(store), folder_(".tidegate/ledgers/" + path_safe(model)) {}

  Result<Partitions> read(const std::string& name) const;
  Result<std::string> write(const Partitions& partitions) const;  // Gives its name.

  // For a build that commits nothing: the partitions that failed under this definition.
  Result<Partitions> read_failures(const std::string& definition) const;
  Result<void> write_failures(const std::string& definition, const Partitions& partitions) const;
  Result<void> forget_failures(const std::string& definition) const;

  // These remove what neither `table` nor one of its snapshots names, and so no rollback can need.
  Result<void> remove_if_unused(const Table& table, const std::string& name) const;
  Result<void> sweep(const Table& table) const;

 private:
  std::string failures_path(const std::string& definition) const {
    return join_path(folder_, definition + ".failures");
  }

  Store& store_;
  std::string folder_;
};

// For a note in a checkpoint.
Json encode_partition(const Partition& partition);
Partition decode_partition(const Json& json);  // Throws if it is not one.

}  // namespace tidegate
