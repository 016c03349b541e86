#pragma once

#include "project/project.h"
#include "project/workflow.h"

namespace tidegate {

// A pipeline, a model or a workflow, as sessions see it. It points into its project.
struct Runnable {
  enum class Kind { pipeline, model, workflow };

  Kind kind = Kind::pipeline;
  std::string name;
  std::string bucket;  // That has its sessions.
  std::shared_ptr<const Timing> timing;

  std::string path;                   // Of a pipeline's file.
  const ModelEntry* model = nullptr;  // These two for their kinds.
  std::shared_ptr<const Workflow> workflow;

  static Runnable of(const Pipeline& pipeline);
  static Runnable of(const ModelEntry& model);

  // These fail for one that is wrong, or that collides with another.
  static Result<Runnable> of(const Project& project, const Project::Entry& entry);
  static Result<Runnable> of(const Project& project, const ModelEntry& entry);
  static Result<Runnable> of(const Project& project, const Project::WorkflowEntry& entry);

  // By its name or its file.
  static Result<Runnable> find(const Project& project, const std::string& name);

  // Pipelines, then models with each after those that it reads, and then workflows. Those that are wrong are failures,
  // among the others of their kind.
  static std::vector<Result<Runnable>> all(const Project& project);
};

std::string_view name_of(Runnable::Kind kind);

}  // namespace tidegate
