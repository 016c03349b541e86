#pragma once

#include <optional>
#include <span>

#include "lake/load.h"
#include "models/result_rows.h"

// From partitions' rows to a table's files. This is the same here and on a cluster's workers.
namespace tidegate {

// What one task writes, in this order.
struct ResultShare {
  struct Part {
    std::optional<std::string> partition;  // Its key, if the model has partitions.
    const ResultRows* rows = nullptr;
  };

  std::vector<Part> parts;
  Staged staged;  // With a key, it starts as what the loads before this one have staged for the same commit.

  // `columns` are the load's. Unless `key` is empty, rows take the place of those with the same values in it.
  Result<void> write(Load& load, const Schema& columns, const std::vector<int>& key);
};

// Rows that have to get the names and types of `fields`, as by ResultRows::convert.
struct ResultConversion {
  ResultRows* rows = nullptr;
  std::vector<std::shared_ptr<arrow::Field>> fields;
  Result<void> outcome;
};

}  // namespace tidegate
