#pragma once

#include "base/wire.h"
#include "project/pipeline.h"

// A table at one version, for a task that runs in another process.
namespace tidegate {

// Just its name and its place in the lake.
template <>
struct Wire<Pipeline> {
  static Json write(const Pipeline& pipeline);
  static Pipeline read(const Json& json);
};

// `table` is that of `home` which has that name. The result may hold a catalog's secret.
Json describe_table(const Pipeline& home, const std::string& name, const Table& table);

// At the version that was described, whatever has been committed since. It cannot be committed to.
Result<Table> open_described_table(const Json& description);

}  // namespace tidegate
