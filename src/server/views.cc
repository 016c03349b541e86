#include "server/views.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "base/parallel.h"
#include "sync/target.h"

namespace tidegate::web {
namespace {

using Kind = Runnable::Kind;

constexpr size_t recent_runs = 12;
constexpr Micros oldest_condition = one_minute;

std::optional<Micros> change_in(const Asset& owner, const Condition& condition, const std::string& title) {
  for (const TableStatus& table : condition.status.tables) {
    if (title_of(owner, table.name) == title) return table.changed_at;
  }
  return std::nullopt;
}

// What kind of thing its rows come from. No part of an address, which may hold a secret.
Json source_of(const Asset& asset) {
  if (asset.model != nullptr)
    return asset.model->partitions.source == PartitionRules::Source::glob ? Json("files") : Json();
  if (asset.kind != Kind::pipeline || asset.home == nullptr) return nullptr;
  if (asset.home->reader != Reader::database || !asset.home->source) return name_of(asset.home->reader);
  const SourceSpec& source = *asset.home->source;
  for (const char* name : {"postgres", "mysql", "mariadb", "sqlite"}) {
    if (lower(source.url).starts_with(name) || source.tap.contains(name)) return name;
  }
  return name_of(Reader::database);
}

Json json_of(const PastRun& run) {
  return {{"status", run.status},
          {"started_at", format_instant(run.started_at)},
          {"duration_seconds", seconds_of(run.duration)},
          {"rows", value_or_null(run.rows)}};
}

// Without its tables, of which there may be hundreds.
Json json_of(const RunRecord& run) {
  Json errors = Json::array();
  if (run.error) errors.push_back(error_to_json(run.error));
  for (const TableRecord& table : run.tables) {
    if (table.outcome() == Outcome::failure && errors.size() < 10)
      errors.push_back(
          error_to_json(Error{.message = table.name + ": " + table.error->message, .hint = table.error->hint}));
  }
  const std::optional<Saving> saving = run.saving();
  Json json = json_of(PastRun{std::string(name_of(run.outcome())), run.started_at, run.duration, run.rows()});
  json.update(
      {{"session_time", instant_or_null(run.session)},
       {"bytes_written", run.bytes_written()},
       {"whole",
        std::ranges::any_of(run.tables, [](const auto& table) { return table.whole && table.method != "full"; })},
       {"saving", saving ? Json{{"read", saving->read.to_json()}, {"full_load", saving->whole.to_json()}} : Json()},
       {"errors", std::move(errors)}});
  return json;
}

Json summary_of(const Surveyed& one) {
  const auto& [asset, condition, health] = one;
  const PipelineStatus& status = condition->status;
  Json runs = Json::array();
  for (const PastRun& run : past_runs(*condition) | std::views::take(recent_runs)) runs.push_back(json_of(run));
  Json tables = Json::array();
  for (const TableStatus& table : status.tables) {
    tables.push_back({{"name", table.name},
                      {"title", title_of(*asset, table.name)},
                      {"total_rows", value_or_null(table.rows)},
                      {"failed", table.last && table.last->outcome() == Outcome::failure}});
  }
  return {{"kind", name_of(asset->kind)},
          {"name", asset->name},
          {"file", asset->file},
          {"health", health.name()},
          {"reason", health.reason},
          {"source", source_of(*asset)},
          {"inputs", condition->inputs},
          {"tables", std::move(tables)},
          {"last_success_at", instant_or_null(last_success(*condition))},
          {"next_run", status.next_runs.empty() ? Json() : Json(format_instant(status.next_runs[0].due_at))},
          {"recent_runs", std::move(runs)}};
}

Json definition_of(const Model& model, const Condition& condition) {
  return {{"forces_rebuild", condition.is_redefined && model.incremental && model.on_change == Model::OnChange::reset},
          {"sql", model.sql.text()},
          {"incremental", model.incremental},
          {"partitioned_by",
           std::array<Json, 4>{nullptr, "glob", "sql", "table"}.at(static_cast<size_t>(model.partitions.source))}};
}

}  // namespace

Result<std::vector<Surveyed>> Views::survey(bool is_fresh) const {
  const std::vector<Asset>& assets = catalogue->assets();
  std::vector<Surveyed> all(assets.size());
  TG_TRY(parallel_for(all.size(), 8, [&](size_t i) -> Result<void> {
    all[i] = {&assets[i], catalogue->condition(assets[i], recent_runs, is_fresh ? 0 : oldest_condition)};
    return {};
  }));
  const auto changed_at = [&](const std::string& title) {
    const Asset* owner = catalogue->owner_of(title);
    return owner == nullptr ? std::nullopt : change_in(*owner, *all[owner - assets.data()].condition, title);
  };
  for (Surveyed& one : all) one.health = health_of(*one.asset, *one.condition, changed_at, max_age, deaths);
  return all;
}

Json Views::overview(const std::vector<Surveyed>& all) const {
  Json assets = Json::array();
  for (const Surveyed& one : all) assets.push_back(summary_of(one));
  return {{"project", std::filesystem::path(catalogue->project().folder()).filename().string()},
          {"assets", std::move(assets)}};
}

Json Views::details(const Asset& asset, size_t history) const {
  const std::shared_ptr<const Condition> condition = catalogue->condition(asset, history, 0);
  const auto changed_at = [&](const std::string& title) {
    const Asset* owner = catalogue->owner_of(title);
    return owner == nullptr ? std::nullopt
                            : change_in(*owner, *catalogue->condition(*owner, recent_runs, oldest_condition), title);
  };
  Json json = summary_of({&asset, condition, health_of(asset, *condition, changed_at, max_age, deaths)});
  json["status"] = condition->status.to_json();
  json["warnings"] = condition->status.warnings;
  json["timezone"] = asset.runnable ? asset.runnable->timing->zone : catalogue->project().timezone();
  if (asset.kind == Kind::model)
    json["definition"] = asset.model != nullptr ? definition_of(*asset.model, *condition) : Json();
  Json past = Json::array();
  for (const auto& [name, run] : condition->runs | std::views::take(history)) past.push_back(json_of(*run));
  for (const SessionRecord& session : condition->sessions | std::views::take(history)) {
    for (Json& step : past.emplace_back(session.to_json())["steps"]) {
      step.erase("log");
      step.erase("stored");
    }
  }
  json[asset.kind == Kind::workflow ? "sessions" : "runs"] = std::move(past);
  return json;
}

Result<Json> Views::session(const Asset& workflow, const std::string& time) const {
  const Runnable runnable = TG_TRY(workflow.runnable);
  const std::shared_ptr<Store> store = TG_TRY(catalogue->stores().at(runnable.bucket));
  const Micros instant = TG_TRY(parse_session_time(time, runnable.timing->zone));
  if (const auto record = TG_TRY(SessionLog(*store, workflow.name).get(Schedule::Kind::run, instant)))
    return record->to_json();
  return fail(ErrorKind::not_found, fmt::format("{} has had no session {}", printable(workflow.name), quote(time)),
              "run it, or backfill it");
}

Json Views::tables(const std::vector<Surveyed>& all) {
  Json list = Json::array();
  for (const Surveyed& one : all) {
    for (const TableStatus& table : one.condition->status.tables) {
      list.push_back({{"title", title_of(*one.asset, table.name)},
                      {"name", table.name},
                      {"kind", name_of(one.asset->kind)},
                      {"owner", one.asset->name},
                      {"total_rows", value_or_null(table.rows)}});
    }
  }
  return {{"tables", std::move(list)}};
}

Result<Json> Views::table(const std::string& title) const {
  const auto unknown =
      fail(ErrorKind::not_found, "there is no table " + quote(title), "write pipeline.table, or a model's name");
  const Asset* owner = catalogue->owner_of(title);
  if (owner == nullptr) return unknown;
  if (owner->home == nullptr) return std::unexpected(owner->runnable.error());
  const Target target = TG_TRY(Target::open(*owner->home));
  const std::string name = owner->kind == Kind::model ? title : title.substr(owner->name.size() + 1);
  if (!std::ranges::contains(TG_TRY(target.known_tables()), name, &PipelineTable::name)) return unknown;
  const Table table = TG_TRY(target.open_table(name));
  if (!table.exists())
    return fail(ErrorKind::not_found, printable(title) + " has not been loaded yet", "run " + printable(owner->name));
  const Layout layout = table.layout();
  Json columns = Json::array();
  for (const auto& field : layout.columns->fields()) {
    columns.push_back({{"name", field->name()},
                       {"type", type_name(*field->type())},
                       {"key", std::ranges::contains(layout.key, field->name())}});
  }
  return Json{{"title", title},
              {"sql_name", (owner->kind == Kind::model ? "" : enclose(owner->name, '"') + ".") + enclose(name, '"')},
              {"columns", std::move(columns)}};
}

}  // namespace tidegate::web
