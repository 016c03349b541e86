#pragma once

#include <optional>
#include <string>
#include <vector>

#include "project/model.h"

namespace tidegate {

// A project's folder: tidegate.yaml, .env, pipelines/ and models/.
class Project {
 public:
  // A pipeline or model that is wrong does not fail this, so that it does not stop the others.
  static Result<Project> open(const std::string& folder);

  const std::string& timezone() const { return timezone_; }

  struct Entry {
    std::string name;
    std::string path;
    Result<Pipeline> pipeline;
  };
  const std::vector<Entry>& entries() const { return entries_; }

  const std::vector<ModelEntry>& models() const { return models_; }

  struct Selection {
    std::vector<Pipeline> pipelines;
    std::vector<const ModelEntry*> models;  // These may be wrong, which matters only to what runs them.

    // The pipelines, and then the models' homes.
    std::vector<Pipeline> homes() const;
  };

  // The pipeline or model with that name or file, or with no `name` all of them.
  Result<Selection> select(const std::string& name) const;

 private:
  Project() = default;
  Result<void> read_settings();
  Result<Pipeline> read_pipeline(const std::string& path, const std::string& shown) const;
  Result<void> check_collisions(const Entry& entry) const;
  Result<void> check_collisions(const ModelEntry& entry) const;
  bool is_named(const ModelEntry& entry, const std::string& name) const;

  std::string folder_;
  LakeSettings lake_;
  std::string timezone_;
  Variables variables_;
  std::vector<Entry> entries_;
  std::vector<ModelEntry> models_;
};

}  // namespace tidegate
