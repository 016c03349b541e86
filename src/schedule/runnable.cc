#include "schedule/runnable.h"

#include "models/inputs.h"

namespace tidegate {

std::string_view name_of(Runnable::Kind kind) {
  return kind == Runnable::Kind::pipeline ? "pipeline" : kind == Runnable::Kind::model ? "model" : "workflow";
}

Runnable Runnable::of(const Pipeline& pipeline) {
  return {.name = pipeline.name, .bucket = pipeline.lake.bucket, .timing = pipeline.timing, .path = pipeline.file};
}

Runnable Runnable::of(const ModelEntry& model) {
  return {.kind = Kind::model,
          .name = model.name(),
          .bucket = model.home.lake.bucket,
          .timing = model.home.timing,
          .model = &model};
}

Result<Runnable> Runnable::of(const Project& project, const Project::Entry& entry) {
  if (!entry.pipeline) return std::unexpected(entry.pipeline.error());
  return project.check_collisions(entry).transform([&] { return of(*entry.pipeline); });
}

Result<Runnable> Runnable::of(const Project& project, const ModelEntry& entry) {
  if (!entry.model) return std::unexpected(entry.model.error());
  return project.check_collisions(entry).transform([&] { return of(entry); });
}

Result<Runnable> Runnable::of(const Project& project, const Project::WorkflowEntry& entry) {
  TG_TRY(project.check_collisions(entry));
  const std::shared_ptr<const Workflow> workflow = TG_TRY(entry.workflow);
  return Runnable{.kind = Kind::workflow,
                  .name = entry.name,
                  .bucket = project.lake().bucket,
                  .timing = workflow->timing,
                  .workflow = workflow};
}

Result<Runnable> Runnable::find(const Project& project, const std::string& name) {
  if (name.empty()) return fail(ErrorKind::config, "NAME is empty", "name a pipeline, a model or a workflow");
  const Project::Selection chosen = TG_TRY(project.select(name));
  if (!chosen.workflows.empty()) return of(project, *chosen.workflows[0]);
  if (!chosen.pipelines.empty()) return of(chosen.pipelines[0]);
  return of(project, *chosen.models[0]);
}

std::vector<Result<Runnable>> Runnable::all(const Project& project) {
  std::vector<Result<Runnable>> found;
  found.reserve(project.entries().size() + project.models().size() + project.workflows().size());
  for (const Project::Entry& entry : project.entries()) found.push_back(of(project, entry));
  std::vector<const ModelEntry*> models;
  for (const ModelEntry& entry : project.models()) {
    const Result<Runnable> sound = of(project, entry);
    if (sound) models.push_back(&entry);
    if (!sound) found.push_back(sound);
  }
  // A model in a circle, or beneath one that is wrong, says so when it is run.
  for (const ModelEntry* entry : in_running_order(project, models).value_or(models)) found.emplace_back(of(*entry));
  for (const Project::WorkflowEntry& entry : project.workflows()) found.push_back(of(project, entry));
  return found;
}

}  // namespace tidegate
