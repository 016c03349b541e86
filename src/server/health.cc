#include "server/health.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace tidegate::web {
namespace {

using Level = Health::Level;

constexpr Micros longest_delay = 10 * one_minute;

bool is_ignored(const Model& model, const std::string& title) {
  return model.ignores_all_inputs || std::ranges::any_of(model.ignored_inputs, [&](const Names& name) {
           return ("." + lower(title)).ends_with("." + join(name, "."));
         });
}

// What a run that has succeeded does not rule out.
std::optional<Health> fault_of_model(const Condition& condition) {
  if (!condition.lost_inputs.empty())
    return Health{Level::failed, fmt::format("it reads {}, which the project no longer has", condition.lost_inputs[0])};
  for (const TableStatus& table : condition.status.tables) {
    const Json::json_pointer errored("/partitions/errored");
    if (table.state.contains(errored))
      return Health{Level::failed, "it has " + counted(table.state.at(errored).get<int64_t>(), "errored partition")};
    if (table.last && table.last->partitions.contains("still_due"))
      return Health{
          Level::stale,
          "its last run left " + counted(table.last->partitions.at("still_due").get<int64_t>(), "partition") + " due"};
  }
  if (condition.is_redefined) return Health{Level::stale, "its definition has changed since it last ran"};
  return std::nullopt;
}

}  // namespace

std::string_view Health::name() const {
  return std::array{"healthy", "new", "stale", "failed"}.at(static_cast<size_t>(level));
}

std::vector<PastRun> past_runs(const Condition& condition) {
  std::vector<PastRun> all;
  all.reserve(condition.runs.size() + condition.sessions.size());
  for (const auto& [name, run] : condition.runs)
    all.push_back({std::string(name_of(run->outcome())), run->started_at, run->duration, run->rows()});
  for (const SessionRecord& session : condition.sessions) {
    if (session.status != SessionStatus::running && session.status != SessionStatus::skipped)
      all.push_back({std::string(name_of(session.status)), session.started_at, session.duration});
  }
  return all;
}

std::optional<Micros> last_success(const Condition& condition) {
  const std::vector<TableStatus>& tables = condition.status.tables;
  if (!tables.empty()) return std::ranges::min_element(tables, {}, &TableStatus::succeeded_at)->succeeded_at;
  std::optional<Micros> last;
  for (const PastRun& run : past_runs(condition)) {
    if (run.status == name_of(Outcome::success)) last = std::max<std::optional<Micros>>(last, run.started_at);
  }
  return last;
}

Health health_of(const Asset& asset, const Condition& condition,
                 const std::function<std::optional<Micros>(const std::string&)>& changed_at, Micros max_age,
                 const Deaths& deaths) {
  const PipelineStatus& status = condition.status;
  for (const Error& problem : status.problems) {
    if (problem.kind != ErrorKind::interrupted) return {Level::failed, problem.message};
  }
  const std::vector<PastRun> runs = past_runs(condition);
  // A workflow's sessions tell of that themselves.
  const auto death = asset.kind == Runnable::Kind::workflow ? deaths.end() : deaths.find(asset.name);
  if (death != deaths.end() && (runs.empty() || runs[0].started_at + runs[0].duration < death->second))
    return {Level::failed, "the process of its last run has died; nothing is lost"};
  if (!status.problems.empty()) return {Level::stale, "its last run was interrupted"};
  if (auto health = asset.model != nullptr ? fault_of_model(condition) : std::nullopt) return *std::move(health);
  const std::optional<Micros> succeeded_at = last_success(condition);
  if (!succeeded_at && runs.empty()) return {Level::unrun, "it has not run yet"};
  if (!succeeded_at) return {Level::stale, "no run has brought all of it up to date"};
  if (!status.next_runs.empty() && status.running_in.empty() && now() - status.next_runs[0].due_at > longest_delay)
    return {Level::stale, "it has been due for " + format_duration(now() - status.next_runs[0].due_at)};
  for (const std::string& input : condition.inputs) {
    if (!is_ignored(*asset.model, input) && changed_at(input) > succeeded_at)
      return {Level::stale, input + " has changed since it last ran"};
  }
  const bool follows_source = asset.kind != Runnable::Kind::workflow && condition.inputs.empty();
  if (follows_source && status.next_runs.empty() && now() - *succeeded_at > max_age)
    return {Level::stale, fmt::format("its last successful run was {} ago", format_duration(now() - *succeeded_at))};
  return {};
}

}  // namespace tidegate::web
