#include "server/catalogue.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.h"
#include "models/ledger.h"
#include "schedule/schedule_status.h"
#include "schedule/turn.h"
#include "schedule/workflow_check.h"

namespace tidegate::web {
namespace {

using Kind = Runnable::Kind;

// Reading the status of such a pipeline connects to somebody's production database.
constexpr Micros least_age_with_log = 15 * one_second;

Result<void> read_model(const Project& project, const Model& model, Condition& condition) {
  condition.inputs = TG_TRY(input_titles(project, model));
  const std::vector<TableStatus>& tables = condition.status.tables;
  if (tables.empty() || tables[0].position.is_null()) return {};
  const ModelPosition stored = TG_TRY(ModelPosition::from_json(tables[0].position));
  const bool needs_inputs = gives_only_news(model) && !upstream_of(project, model).empty();
  const std::vector<Input> inputs = needs_inputs ? TG_TRY(open_inputs(project, model)) : std::vector<Input>();
  condition.is_redefined = stored.definition != definition_with(model, inputs);
  for (const auto& [title, version] : stored.inputs) {
    if (!condition.is_redefined && !std::ranges::contains(condition.inputs, title))
      condition.lost_inputs.push_back(title);
  }
  return {};
}

Result<void> read_runs(Store& store, const std::string& name, const Condition& before, Condition& condition) {
  const RunLog log(store, name);
  Names names = TG_TRY(log.names());
  names.resize(std::min(names.size(), condition.history));
  const std::map<std::string, std::shared_ptr<const RunRecord>> known(before.runs.begin(), before.runs.end());
  std::vector<std::shared_ptr<const RunRecord>> records(names.size());
  std::vector<Names> warnings(names.size());
  TG_TRY(parallel_for(names.size(), concurrent_requests(store), [&](size_t i) -> Result<void> {
    if (known.contains(names[i])) {
      records[i] = known.at(names[i]);
    } else if (std::optional<RunRecord> record = TG_TRY(log.get(names[i], warnings[i]))) {
      records[i] = std::make_shared<const RunRecord>(*std::move(record));
    }
    return {};
  }));
  Names& told = condition.status.warnings;
  for (size_t i = 0; i < names.size(); ++i) {
    if (records[i]) condition.runs.emplace_back(names[i], records[i]);
    if (!warnings[i].empty() && !std::ranges::contains(told, warnings[i][0])) told.push_back(warnings[i][0]);
  }
  return {};
}

}  // namespace

std::string title_of(const Asset& asset, const std::string& table) {
  return asset.kind == Kind::model ? table : asset.name + "." + table;
}

Result<std::shared_ptr<const Catalogue>> Catalogue::open(const std::string& folder, std::string version,
                                                         StatusReader& statuses) {
  Result<Project> project = Project::open(folder);
  if (!project) return fail(project.error().message, project.error().hint);  // No fault of the request's.
  return std::make_shared<const Catalogue>(*std::move(project), std::move(version), statuses);
}

Catalogue::Catalogue(Project project, std::string version, StatusReader& statuses)
    : project_(std::move(project)), version_(std::move(version)), statuses_(statuses) {
  const auto shown = [&](const std::string& path) {
    return path.starts_with(project_.folder() + "/") ? path.substr(project_.folder().size() + 1) : path;
  };
  for (const Project::Entry& entry : project_.entries()) {
    assets_.push_back({Kind::pipeline, entry.name, shown(entry.path), Runnable::of(project_, entry),
                       entry.pipeline ? &*entry.pipeline : nullptr});
  }
  for (const ModelEntry& entry : project_.models()) {
    assets_.push_back({Kind::model, entry.name(), shown(entry.home.file), Runnable::of(project_, entry), &entry.home,
                       entry.model ? &*entry.model : nullptr});
  }
  for (const Project::WorkflowEntry& entry : project_.workflows())
    assets_.push_back({Kind::workflow, entry.name, shown(entry.path), Runnable::of(project_, entry)});
  for (const Asset& asset : assets_) {
    if (asset.runnable && !stores_.contains(asset.runnable->bucket))
      stores_.emplace(asset.runnable->bucket, open_store(asset.runnable->bucket));
  }
}

Result<const Asset*> Catalogue::find(Kind kind, const std::string& name) const {
  Names names;
  for (const Asset& asset : assets_) {
    if (asset.kind == kind && asset.name == name) return &asset;
    if (asset.kind == kind) names.push_back(asset.name);
  }
  return fail(ErrorKind::not_found, fmt::format("there is no {} {}", name_of(kind), quote(name)),
              suggest(name, names, names.empty() ? "the project has none" : listing("there are", names)));
}

const Asset* Catalogue::owner_of(const std::string& title) const {
  const Asset* owner = nullptr;
  for (const Asset& asset : assets_) {
    if (asset.kind == Kind::model && asset.name == title) return &asset;
    const bool fits = asset.kind == Kind::pipeline && title.starts_with(asset.name + ".");
    if (fits && (owner == nullptr || asset.name.size() > owner->name.size())) owner = &asset;
  }
  return owner;
}

// A failure here comes again when the condition is read, and is reported there.
std::string Catalogue::stamp(const Asset& asset) const {
  const auto take = [&]() -> Result<std::string> {
    const Runnable runnable = TG_TRY(asset.runnable);
    const std::shared_ptr<Store> store = TG_TRY(stores_.at(runnable.bucket));
    const bool takes_turns = asset.kind == Kind::workflow || !runnable.timing->schedules.empty();
    const Names runs = asset.kind == Kind::workflow ? Names() : TG_TRY(RunLog(*store, asset.name).names());
    return fmt::format("{} {}", digest(join(runs, "/")),
                       takes_turns ? TG_TRY(read_turn(*store, asset.name)).number : 0);
  };
  return catching(take).value_or("");
}

Result<void> Catalogue::read(const Asset& asset, const Condition& before, Condition& condition) const {
  if (asset.home != nullptr) condition.status = TG_TRY(statuses_.read(*asset.home));
  const Runnable runnable = TG_TRY(asset.runnable);
  const std::shared_ptr<Store> store = TG_TRY(stores_.at(runnable.bucket));
  TG_TRY(add_schedule_status(runnable, std::nullopt, condition.status));
  if (asset.kind == Kind::workflow) {
    condition.sessions = TG_TRY(SessionLog(*store, asset.name).newest(condition.history));
    return check_workflow(project_, *runnable.workflow);
  }
  TG_TRY(read_runs(*store, asset.name, before, condition));
  return asset.model != nullptr ? read_model(project_, *asset.model, condition) : Result<void>();
}

std::shared_ptr<const Condition> Catalogue::condition(const Asset& asset, size_t history, Micros max_age) const {
  std::unique_lock lock(mutex_);
  std::shared_ptr<const Condition> before =
      conditions_.contains(&asset) ? conditions_.at(&asset) : std::make_shared<const Condition>();
  lock.unlock();
  Condition next{.status = {.name = asset.name,
                            .is_model = asset.kind == Kind::model,
                            .is_workflow = asset.kind == Kind::workflow},
                 .stamp = stamp(asset),
                 .history = history,
                 .read_at = now()};
  if (!next.stamp.empty() && next.stamp == before->stamp && before->history >= history &&
      next.read_at - before->read_at < std::max(max_age, follows_log(before->status) ? least_age_with_log : 0))
    return before;
  if (const Result<void> done = catching([&] { return read(asset, *before, next); }); !done) {
    next.status.problems.insert(next.status.problems.begin(), done.error());
    next.stamp.clear();
  }
  lock.lock();
  return conditions_[&asset] = std::make_shared<const Condition>(std::move(next));
}

}  // namespace tidegate::web
