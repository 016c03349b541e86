#include "models/inputs.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "iceberg/schema.h"
#include "models/ledger.h"
#include "sql/sql_text.h"
#include "sync/target.h"

namespace tidegate {
namespace {

using Tables = std::vector<Names>;

Tables tables_in(std::initializer_list<const Template*> scripts) {
  Tables all;
  for (const Template* script : scripts) std::ranges::move(tables_named(script->outline()), std::back_inserter(all));
  return all;
}

Tables read_for_rows(const Model& model) {
  Tables all = tables_in({&model.sql, &model.pre_exec, &model.post_exec});
  all.insert(all.end(), model.refs.begin(), model.refs.end());
  for (const auto& [field, sql] : model.partitions.by) std::ranges::move(tables_named(sql), std::back_inserter(all));
  return all;
}

Tables read_for_partitions(const Model& model) {
  if (model.partitions.source == PartitionRules::Source::table) return {model.partitions.table};
  return model.partitions.source == PartitionRules::Source::sql ? tables_in({&model.partitions.text}) : Tables();
}

// Tests run afterwards, so what only they read decides no order.
Tables read_by(const Model& model, bool with_tests) {
  Tables all = read_for_partitions(model);
  for (const Tables& more : {read_for_rows(model), tables_in({&model.state})})
    all.insert(all.end(), more.begin(), more.end());
  for (const Model::Test& test : model.tests) {
    if (with_tests) std::ranges::move(tables_in({&test.sql}), std::back_inserter(all));
  }
  return all;
}

bool names_model(const Names& name, const std::string& model) {
  return name.back() == lower(model) && (name.size() == 1 || (name.size() == 2 && name[0] == "main"));
}

const ModelEntry* model_named(const Project& project, const Names& name) {
  const auto found =
      std::ranges::find_if(project.models(), [&](const ModelEntry& entry) { return names_model(name, entry.name()); });
  return found == project.models().end() ? nullptr : &*found;
}

struct Found {
  const Pipeline* home;
  std::string table;

  std::string title() const { return home->reader == Reader::model ? table : home->name + "." + table; }
};

// A bare name is a model's, or else that of a table which just one pipeline has.
Result<std::optional<Found>> find_table(const Project& project, const Names& name) {
  if (const ModelEntry* entry = model_named(project, name)) return Found{&entry->home, entry->name()};
  std::vector<Found> found;
  for (const Project::Entry& entry : project.entries()) {
    const bool is_named = name.size() == 2 && name[0] == lower(entry.name);
    if (is_named) TG_TRY(entry.pipeline);
    if (!is_named && (name.size() != 1 || !entry.pipeline)) continue;
    for (const PipelineTable& table : TG_TRY(TG_TRY(Target::open(*entry.pipeline)).known_tables())) {
      if (lower(table.name) == name.back()) found.push_back({&*entry.pipeline, table.name});
    }
  }
  return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

Result<Input> open_input(const Found& found) {
  auto opened = TG_TRY(TG_TRY(Target::open(*found.home)).open_table(found.table));
  Input input{.title = found.title(), .home = found.home, .name = found.table, .table = std::move(opened)};
  Table& table = input.table;
  if (!table.exists()) return input;
  TG_TRY(publish_for_reading(table));
  const iceberg::Snapshot* snapshot = table.metadata().current_snapshot();
  input.version = {snapshot != nullptr ? snapshot->id : 0,
                   digest(compact_json(iceberg::schema_to_json(*table.metadata().schema(), 0)))};
  const std::optional<Bookmark> bookmark = TG_TRY(Bookmark::of(table));
  if (bookmark && bookmark->reader == Reader::model)
    input.version.definition = TG_TRY(ModelPosition::from_json(bookmark->position)).definition;
  return input;
}

}  // namespace

bool Input::has_rows_of(const InputVersion& earlier) const {
  const iceberg::TableMetadata& metadata = table.metadata();
  int64_t id = version.snapshot;
  for (size_t steps = metadata.snapshots().size(); id != earlier.snapshot && steps > 0; --steps) {
    const iceberg::Snapshot* snapshot = metadata.snapshot(id);
    if (snapshot == nullptr || snapshot->operation() != "replace") break;
    id = snapshot->parent_id.value_or(0);
  }
  return id == earlier.snapshot && version.columns == earlier.columns;
}

Result<std::vector<Input>> open_inputs(const Project& project, const Model& model) {
  std::vector<Input> inputs;
  const Tables needed = read_by(model, false);
  for (const Names& name : read_by(model, true)) {
    if (names_model(name, model.name())) continue;
    const std::optional<Found> found = TG_TRY(find_table(project, name));
    if (!found) continue;
    auto input = std::ranges::find(inputs, found->title(), &Input::title);
    if (input == inputs.end()) {
      Input opened = TG_TRY(within(printable(found->title()), open_input(*found)));
      if (!opened.table.exists() && !std::ranges::contains(needed, name)) continue;
      if (!opened.table.exists())
        return fail(fmt::format("it reads {}, which has not been loaded yet", printable(opened.title)),
                    "`tidegate run` runs everything in order");
      input = inputs.insert(input, std::move(opened));
    }
    if (!std::ranges::contains(input->names, name)) input->names.push_back(name);
  }

  Names ignored;
  for (const Names& name : model.ignored_inputs) {
    const std::optional<Found> found = TG_TRY(find_table(project, name));
    if (!found)
      return fail(
          ErrorKind::config,
          fmt::format("{}: ignore_changes names {}, which is no table", model.home.file, quote(join(name, "."))),
          "write pipeline.table, or a model's name");
    ignored.push_back(found->title());
  }
  const bool watches = !model.ignores_all_inputs && !gives_only_news(model);
  for (Input& input : inputs) {
    const auto is_among = [&](const Tables& tables) {
      return std::ranges::find_first_of(tables, input.names) != tables.end();
    };
    const bool partitions = is_among(read_for_partitions(model));
    input.is_followed = partitions && model.partitions.source == PartitionRules::Source::table;
    input.is_watched =
        watches && !partitions && is_among(read_for_rows(model)) && !std::ranges::contains(ignored, input.title);
  }
  if (model.partitions.source != PartitionRules::Source::table || std::ranges::any_of(inputs, &Input::is_followed))
    return inputs;
  return fail(ErrorKind::config,
              fmt::format("{}: there is no table {} to partition by", model.partitions.origin,
                          quote(join(model.partitions.table, "."))),
              "write pipeline.table, or another model's name; and run that first");
}

Result<Names> input_titles(const Project& project, const Model& model) {
  Names titles;
  for (const Names& name : read_by(model, false)) {
    const std::optional<Found> found = TG_TRY(find_table(project, name));
    if (found && found->title() != model.name() && !std::ranges::contains(titles, found->title()))
      titles.push_back(found->title());
  }
  return titles;
}

bool reads_itself(const Model& model, const Template& script) {
  return std::ranges::any_of(tables_in({&script}), [&](const Names& name) { return names_model(name, model.name()); });
}

bool gives_only_news(const Model& model) {
  return model.incremental && model.strategy != Model::Strategy::by_partition &&
         (!model.is_partitioned() || model.sql.depends_on_earlier_runs() || reads_itself(model, model.sql));
}

std::string definition_with(const Model& model, const std::vector<Input>& inputs) {
  std::string definition = model.definition;
  for (const Input& input : inputs) {
    if (gives_only_news(model) && !input.version.definition.empty())
      definition = digest(definition.append(input.version.definition));
  }
  return definition;
}

std::vector<const ModelEntry*> upstream_of(const Project& project, const Model& model) {
  // Only an incremental model has rows of its own to look at.
  const bool may_read_itself =
      model.incremental && (model.partitions.table.empty() || !names_model(model.partitions.table, model.name()));
  std::vector<const ModelEntry*> upstream;
  for (const Names& name : read_by(model, false)) {
    const ModelEntry* entry = model_named(project, name);
    if (entry == nullptr || (may_read_itself && entry->name() == model.name())) continue;
    if (!std::ranges::contains(upstream, entry)) upstream.push_back(entry);
  }
  return upstream;
}

Result<std::vector<const ModelEntry*>> in_running_order(const Project& project,
                                                        const std::vector<const ModelEntry*>& models) {
  std::vector<const ModelEntry*> order;
  std::vector<const ModelEntry*> path;
  const auto visit = [&](this const auto& self, const ModelEntry* entry) -> Result<void> {
    if (std::ranges::contains(order, entry)) return {};
    const auto earlier = std::ranges::find(path, entry);
    if (earlier != path.end()) {
      std::string cycle;
      for (const ModelEntry* step : std::ranges::subrange(earlier, path.end()))
        cycle += printable(step->name()) + " -> ";
      return fail(ErrorKind::config,
                  fmt::format("models read each other in a cycle: {}{}", cycle, printable(entry->name())),
                  "take one out of another's SQL or `refs`; a pipeline's table is pipeline.table");
    }
    path.push_back(entry);
    for (const ModelEntry* above :
         entry->model ? upstream_of(project, *entry->model) : std::vector<const ModelEntry*>())
      TG_TRY(self(above));
    path.pop_back();
    order.push_back(entry);
    return {};
  };
  for (const ModelEntry* entry : models) TG_TRY(visit(entry));
  std::erase_if(order, [&](const ModelEntry* entry) { return !std::ranges::contains(models, entry); });
  return order;
}

}  // namespace tidegate
