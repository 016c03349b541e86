#pragma once

#include "sql/engine.h"

namespace tidegate {

// For SQL of someone who may read the lake's tables, and nothing else of this machine or of the network.
class Confinement {
 public:
  // Comes before the tables' views are made. `engine` must outlive it.
  static Result<Confinement> begin(SqlEngine& engine);

  // Comes after them, and cannot be undone. Fails unless `sql` is one query that calls nothing but plain functions.
  Result<SqlRows> query(const std::string& sql) const;

 private:
  Confinement(SqlEngine& engine, std::string files) : engine_(&engine), files_(std::move(files)) {}

  SqlEngine* engine_;
  std::string files_;
};

}  // namespace tidegate
