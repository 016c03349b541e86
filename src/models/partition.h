#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/time.h"

namespace tidegate {

// What a model knows of one of its partitions. A model with none runs as a single one that has no key.
struct Partition {
  enum class Status { pending, done, errored };

  // The least and greatest value that its rows of a followed table can have in one column.
  struct Range {
    int64_t least = INT64_MIN;
    int64_t greatest = INT64_MAX;

    void include(const Range& other);
  };

  std::string key;
  Json data;
  std::string fingerprint;  // Of its inputs, when they were last looked at.
  Range range;

  Status status = Status::pending;
  bool has_vanished = false;
  int64_t rows = 0;  // That it has written, and not replaced itself.
  std::optional<Micros> executed_at;
  Micros elapsed = 0;
  std::optional<Error> error;

  bool is_due() const { return status != Status::done && !has_vanished; }
  std::string_view status_name() const;
  Json to_json() const;  // As `partitions` prints it.
};

using Partitions = std::vector<Partition>;

inline constexpr size_t most_model_partitions = 1'000'000;
Result<void> check_partition_count(size_t count);

// Rill's: the MD5 of `data` as Go writes JSON.
std::string partition_key(const Json& data);

}  // namespace tidegate
