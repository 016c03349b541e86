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

Result<Runnable> Runnable::of(const Project& project, const Project::WorkflowEntry& entry) {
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
  return chosen.models[0]->model.transform([&](const Model&) { return of(*chosen.models[0]); });
}

std::vector<Result<Runnable>> Runnable::all(const Project& project) {
  std::vector<Result<Runnable>> found;
  for (const Project::Entry& entry : project.entries()) {
    found.push_back(entry.pipeline.and_then([&](const Pipeline& pipeline) {
      return project.check_collisions(entry).transform([&] { return of(pipeline); });
    }));
  }
  std::vector<const ModelEntry*> models;
  for (const ModelEntry& entry : project.models()) {
    const Result<void> sound = entry.model.and_then([&](const Model&) { return project.check_collisions(entry); });
    if (sound) models.push_back(&entry);
    if (!sound) found.emplace_back(std::unexpected(sound.error()));
  }
  // A model in a circle, or beneath one that is wrong, says so when it is run.
  for (const ModelEntry* entry : in_running_order(project, models).value_or(models)) found.emplace_back(of(*entry));
  for (const Project::WorkflowEntry& entry : project.workflows())
    found.push_back(project.check_collisions(entry).and_then([&] { return of(project, entry); }));
  return found;
}

}  // namespace tidegate
