#include "project/project.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "project/text_file.h"
#include "project/workflow.h"

namespace tidegate {
namespace {

namespace fs = std::filesystem;

bool is_yaml(const fs::path& path) { return path.extension() == ".yaml" || path.extension() == ".yml"; }

bool is_dig(const fs::path& path) { return path.extension() == ".dig"; }

// Whatever else is wrong with it shows when it is read.
bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::symlink_status(path, error).type() != fs::file_type::not_found;
}

Result<std::vector<fs::path>> files_in(const fs::path& folder, bool (*is_wanted)(const fs::path&)) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (is_wanted(entry->path()) && !entry->path().filename().string().starts_with('.')) files.push_back(entry->path());
  }
  if (error && is_present(folder)) {
    return fail(ErrorKind::config, fmt::format("cannot list {}: {}", folder.string(), error.message()),
                "check that it is a folder that this user may read");
  }
  std::ranges::sort(files);
  return files;
}

std::string place_of(const Pipeline& pipeline, const PipelineTable& table) {
  const auto& catalog = pipeline.lake.catalog;
  if (!catalog) return pipeline.lake.bucket + pipeline.table_path(table.name);
  return join(
      {{catalog->rest.uri, catalog->rest.warehouse, join(catalog->namespace_of(pipeline.name), "."), table.name}}, "/");
}

}  // namespace

Result<Project> Project::open(const std::string& folder) {
  Project project;
  std::error_code error;
  project.folder_ = fs::canonical(folder, error);
  if (error || !fs::is_directory(project.folder_, error)) {
    return fail(ErrorKind::config, fmt::format("there is no project folder {}", quote(folder)),
                "--project takes the folder that holds pipelines/");
  }
  TG_TRY(project.read_settings());
  for (const fs::path& path : TG_TRY(files_in(fs::path(project.folder_) / "pipelines", is_yaml))) {
    project.entries_.push_back({path.stem(), path, project.read_pipeline(path, project.variables_)});
  }
  project.models_ = TG_TRY(read_models(project.context(project.variables_)));
  for (const fs::path& path : TG_TRY(files_in(fs::path(project.folder_) / "workflows", is_dig)))
    project.workflows_.push_back({path.stem(), path, read_workflow(path, project.context(project.variables_))});
  return project;
}

Result<void> Project::read_settings() {
  const fs::path folder = folder_;
  lake_.bucket = folder / "lake" / "";
  timing_.zone = "UTC";
  // A folder named .env is somebody's Python environment.
  if (std::error_code error; is_present(folder / ".env") && !fs::is_directory(folder / ".env", error)) {
    variables_ = TG_TRY(Variables::from_dotenv(TG_TRY(read_text_file(folder / ".env", ".env"))));
  }
  const std::string name = is_present(folder / "tidegate.yaml") ? "tidegate.yaml" : "tidegate.yml";
  if (!is_present(folder / name)) return {};
  const Setting file = TG_TRY(Setting::parse(TG_TRY(read_text_file(folder / name, name)), name, variables_));
  const Section keys = TG_TRY(file.section({"lake", "timezone", "time_zone", "catalog", "retention", "webhook"}));
  if (const Setting* webhook = keys.find("webhook")) timing_.webhook = *webhook;
  TG_TRY(lake_.read(keys, "lake", folder_));
  if (std::string zone = TG_TRY(keys.timezone()); !zone.empty()) timing_.zone = std::move(zone);
  return {};
}

Result<Pipeline> Project::read_pipeline(const std::string& path, const Variables& variables) const {
  const std::string shown = path.starts_with(folder_ + "/") ? path.substr(folder_.size() + 1) : path;
  if (!is_utf8(fs::path(path).stem().string()))
    return fail(ErrorKind::config, printable(shown) + " has a name that is not UTF-8", "rename the file");
  return parse_pipeline(path, shown, TG_TRY(read_text_file(path, shown)), context(variables));
}

Result<Model> Project::read_model(const ModelFiles& files, const Variables& variables) const {
  if (std::optional<ModelEntry> entry = tidegate::read_model(context(variables), files)) return std::move(entry->model);
  return fail(ErrorKind::config, printable(files.yaml) + " is no longer a model", "run again");
}

Result<void> Project::check_collisions(const Entry& entry) const {
  const Pipeline& pipeline = *entry.pipeline;
  for (const Entry& other : entries_) {
    if (std::error_code error; fs::equivalent(other.path, entry.path, error) && other.name == entry.name) continue;
    if (lower(other.name) == lower(entry.name)) {
      return fail(ErrorKind::config, fmt::format("{} and {} have the same name", entry.path, other.path),
                  "rename one file");
    }
    if (!other.pipeline) continue;
    std::set<std::string> taken;
    for (const PipelineTable& table : other.pipeline->tables) {
      taken.insert(place_of(*other.pipeline, table));
    }
    for (const PipelineTable& table : pipeline.tables) {
      if (!taken.contains(place_of(pipeline, table))) continue;
      return table.source.wrong("name", fmt::format("would land in the same folder as one of pipeline {}", other.name),
                                "give one of them another `rename`, `target.prefix` or `catalog.namespace`");
    }
  }
  return {};
}

Result<void> Project::check_collisions(const ModelEntry& entry) const {
  const auto collides = [&](const std::string& other, std::string_view how) {
    return fail(ErrorKind::config, fmt::format("{} and {} {}", entry.home.file, other, how), "rename one");
  };
  for (const ModelEntry& other : models_) {
    if (&other != &entry && lower(other.name()) == lower(entry.name()))
      return collides(other.home.file, "have the same name");
  }
  for (const Entry& other : entries_) {
    if (lower(other.name) == lower(entry.name())) return collides(other.path, "have the same name");
    const auto shares = [&](const PipelineTable& table) {
      return place_of(*other.pipeline, table) == place_of(entry.home, entry.home.tables[0]);
    };
    if (other.pipeline && std::ranges::any_of(other.pipeline->tables, shares))
      return collides(other.path, "would write to the same folder");
  }
  return {};
}

Result<void> Project::check_collisions(const WorkflowEntry& entry) const {
  Names others;
  for (const Entry& other : entries_) {
    if (lower(other.name) == lower(entry.name)) others.push_back(other.path);
  }
  for (const ModelEntry& other : models_) {
    if (lower(other.name()) == lower(entry.name)) others.push_back(other.home.file);
  }
  for (const WorkflowEntry& other : workflows_) {
    if (&other != &entry && lower(other.name) == lower(entry.name)) others.push_back(other.path);
  }
  if (others.empty()) return {};
  return fail(ErrorKind::config, fmt::format("{} and {} have the same name", entry.path, others[0]), "rename one");
}

bool Project::names_file(const std::string& name, const std::string& file) const {
  std::error_code error;
  return !file.empty() &&
         fs::equivalent(is_present(name) ? fs::path(name) : fs::path(folder_) / name, fs::path(folder_) / file, error);
}

bool Project::is_named(const ModelEntry& entry, const std::string& name) const {
  return entry.name() == name || names_file(name, entry.files.yaml) || names_file(name, entry.files.sql);
}

std::vector<Pipeline> Project::Selection::homes() const {
  std::vector<Pipeline> all = pipelines;
  for (const ModelEntry* entry : models) all.push_back(entry->home);
  return all;
}

Result<Project::Selection> Project::select_models() const {
  Selection selection;
  for (const ModelEntry& entry : models_) {
    TG_TRY(check_collisions(entry));
    selection.models.push_back(&entry);
  }
  return selection;
}

Result<Project::Selection> Project::select(const std::string& name) const {
  Selection selection;
  std::vector<Entry> chosen;
  Names names;
  for (const Entry& entry : entries_) {
    if (name.empty() || entry.name == name) chosen.push_back(entry);
    names.push_back(entry.name);
  }
  for (const ModelEntry& entry : models_) {
    names.push_back(entry.name());
    if (!name.empty() && !is_named(entry, name)) continue;
    TG_TRY(check_collisions(entry));
    selection.models.push_back(&entry);
  }
  for (const WorkflowEntry& entry : workflows_) {
    names.push_back(entry.name);
    if (!name.empty() && entry.name != name && !names_file(name, entry.path)) continue;
    TG_TRY(check_collisions(entry));
    selection.workflows.push_back(&entry);
  }
  if (chosen.empty() && (!selection.models.empty() || !selection.workflows.empty())) return selection;
  if (chosen.empty() && is_yaml(name)) {
    const fs::path path = is_present(name) ? fs::path(name) : fs::path(folder_) / name;
    chosen.push_back({path.stem(), path, read_pipeline(path, variables_)});
  }
  if (chosen.empty() && names.empty()) {
    return fail(ErrorKind::config, fmt::format("there is no pipeline in {}/pipelines, and no model", folder_),
                "write one as pipelines/NAME.yaml, or name the project's folder with --project");
  }
  if (chosen.empty()) {
    return fail(ErrorKind::config,
                fmt::format("there is no pipeline{} {}{}", workflows_.empty() ? "" : ",",
                            !workflows_.empty() ? "model or workflow "
                            : models_.empty()   ? ""
                                                : "or model ",
                            quote(name)),
                suggest(name, names, listing("there are", names)));
  }
  for (const Entry& entry : chosen) {
    selection.pipelines.push_back(TG_TRY(entry.pipeline));
    TG_TRY(check_collisions(entry));
  }
  return selection;
}

}  // namespace tidegate
