#pragma once

#include <optional>
#include <string>
#include <vector>

#include "project/model.h"
#include "project/timing.h"

namespace tidegate {

struct Workflow;

// A project's folder: tidegate.yaml, .env, pipelines/, models/ and workflows/.
class Project {
 public:
  // A pipeline or model that is wrong does not fail this, so that it does not stop the others.
  static Result<Project> open(const std::string& folder);

  const std::string& folder() const { return folder_; }
  const std::string& timezone() const { return timing_.zone; }
  const LakeSettings& lake() const { return lake_; }
  const Timing& timing() const { return timing_; }  // What each file starts from.
  const Variables& variables() const { return variables_; }

  struct Entry {
    std::string name;
    std::string path;
    Result<Pipeline> pipeline;
  };
  const std::vector<Entry>& entries() const { return entries_; }

  const std::vector<ModelEntry>& models() const { return models_; }

  struct WorkflowEntry {
    std::string name;
    std::string path;
    Result<std::shared_ptr<const Workflow>> workflow;
  };
  const std::vector<WorkflowEntry>& workflows() const { return workflows_; }

  // These read a file again, with `variables` that are in a session.
  Result<Pipeline> read_pipeline(const std::string& path, const Variables& variables) const;
  Result<Model> read_model(const ModelFiles& files, const Variables& variables) const;

  struct Selection {
    std::vector<Pipeline> pipelines;
    std::vector<const WorkflowEntry*> workflows;  // As with the next.
    std::vector<const ModelEntry*> models;        // These may be wrong, which matters only to what runs them.

    // The pipelines, and then the models' homes.
    std::vector<Pipeline> homes() const;
  };

  // The pipeline, model or workflow with that name or file, or with no `name` all of them.
  Result<Selection> select(const std::string& name) const;
  Result<Selection> select_models() const;

  // Whether `name` is the path of `file`, from here or from the project's folder.
  bool names_file(const std::string& name, const std::string& file) const;

  // These fail if another has its name or its folder. The first is only for a pipeline that could be read.
  Result<void> check_collisions(const Entry& entry) const;
  Result<void> check_collisions(const ModelEntry& entry) const;
  Result<void> check_collisions(const WorkflowEntry& entry) const;

 private:
  Project() = default;
  Result<void> read_settings();
  FileContext context(const Variables& variables) const { return {folder_, lake_, timing_, variables}; }
  bool is_named(const ModelEntry& entry, const std::string& name) const;

  std::string folder_;
  LakeSettings lake_;
  Timing timing_;
  Variables variables_;
  std::vector<Entry> entries_;
  std::vector<ModelEntry> models_;
  std::vector<WorkflowEntry> workflows_;
};

}  // namespace tidegate
