#pragma once

#include "project/project.h"
#include "sql/engine.h"

namespace tidegate {

struct QueryOptions {
  bool history = false;  // An append table shows every version, and not only the current rows.
  std::optional<Micros> as_of;
  std::string timezone;      // Empty for the project's.
  bool is_confined = false;  // See Confinement.
};

struct QueryResult {
  SqlRows rows;
  Names warnings;
};

// Runs `sql` with the project's tables as `pipeline.table`, and as `table` where only one pipeline, and no model, has
// that name. Reads no source.
Result<QueryResult> query_project(const Project& project, const std::string& sql, const QueryOptions& options);

}  // namespace tidegate
