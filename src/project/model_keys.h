#pragma once

#include "project/layers.h"
#include "project/model.h"

namespace tidegate {

// What a model's files say.
struct ModelSource {
  std::string environment;
  Layers keys;
  std::string sql;  // Of its .sql file.
  Variables variables;
  std::shared_ptr<const Timing> timing;
};

// A metrics view, a dashboard or the like, which a Rill project may keep among its models.
bool is_other_resource(const Layers& keys);

Result<Model> parse_model(const FileContext& project, const ModelEntry& entry, const ModelSource& source);

}  // namespace tidegate
