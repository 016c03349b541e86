#pragma once

#include "lake/upkeep.h"
#include "project/pipeline.h"

namespace tidegate {

struct Maintenance {
  struct OfTable {
    std::string name;
    UpkeepDone done;
    std::optional<Error> error;
  };

  std::string pipeline;
  bool is_model = false;
  std::vector<OfTable> tables;
  int64_t records_removed = 0;

  Json to_json() const;
};

// Does all upkeep now, for `tables` or, if that names none, for every table. Reads no source. A table that fails
// does not stop the others.
Result<Maintenance> maintain_pipeline(const Pipeline& pipeline, const Names& tables, int threads);

}  // namespace tidegate
