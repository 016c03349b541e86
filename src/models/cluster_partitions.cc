#include "models/cluster_partitions.h"

#include <algorithm>

#include "models/table_partitions.h"
#include "sql/sql_text.h"
#include "sync/shared_table.h"

namespace tidegate {

// The driver renders them.
template <>
struct Wire<Template> : StaysBehind<Template> {};

TG_WIRE(Template::Origin, file, line);
TG_WIRE(Template::Rendered, text, lines);
TG_WIRE(ModelSql::Script, origin, rendered);
TG_WIRE(PartitionRunner::Scripts, pre_exec, sql, post_exec);
TG_WIRE(PartitionRules, source, origin, drops_vanished, concurrency, text, watermark, grouping, lists_files, start, end,
        table, by);
TG_WIRE(Model::Retry, attempts, delay, doubles, patterns);
TG_WIRE(Model::Test, name, sql, is_assertion);
TG_WIRE(Model, home, folder, timezone, sql, pre_exec, post_exec, state, refs, incremental, partitions, strategy, key,
        overwrite_by, on_other_columns, on_change, ignores_all_inputs, ignored_inputs, retry, timeout, memory_limit,
        tests, definition, shape, secrets);

namespace {

constexpr size_t tasks_a_core = 2;
constexpr size_t most_partitions_a_task = 16;  // Starting DuckDB takes longer than many a partition.

void take(const Json& answer, PartitionResult& result, ResultRoom& room) {
  result.is_emptied = answer.at("is_emptied").get<bool>();
  if (result.is_emptied) return;
  result.started_at = answer.at("started_at").get<Micros>();
  result.elapsed = answer.at("elapsed").get<Micros>();
  if (answer.contains("error")) result.rows = std::unexpected(from_wire<Error>(answer.at("error")));
  if (answer.contains("rows")) result.rows.emplace(ResultRows(room))->become(answer.at("rows"));
}

Result<std::vector<Input>> inputs_in(const Json& setup) {
  std::vector<Input> inputs;
  for (const Json& input : setup.at("inputs")) {
    auto table = TG_TRY(open_described_table(input.at("table")));
    inputs.push_back({.title = from_wire<std::string>(input.at("title")),
                      .table = std::move(table),
                      .names = from_wire<std::vector<Names>>(input.at("names")),
                      .is_followed = input.at("is_followed").get<bool>()});
  }
  return inputs;
}

}  // namespace

std::string ClusterPartitions::why_not(const Model& model, const PartitionRunner& runner,
                                       const std::vector<Partition*>& chosen) {
  if (!model.pre_exec.is_empty() || !model.post_exec.is_empty()) return "its hooks must not run twice";
  const auto is_local = [](const SqlToken& file) {
    return !file.value.contains("://") || file.value.starts_with("file:");
  };
  for (const Partition* partition : chosen) {
    const Result<PartitionRunner::Scripts> scripts = runner.render(*partition);  // A failure is told when it is run.
    if (scripts && scripts->sql && std::ranges::any_of(files_named(scripts->sql->rendered.text), is_local))
      return "it reads local files, of which a worker may have other versions";
  }
  return "";
}

Json ClusterPartitions::setup(const Handover& handover) const {
  Json setup{{"model", to_wire(model_)}, {"handover", handover.address()}, {"inputs", Json::array()}};
  for (const Input& input : inputs_) {
    setup["inputs"].push_back({{"title", to_wire(input.title)},
                               {"table", describe_table(*input.home, input.name, input.table)},
                               {"names", to_wire(input.names)},
                               {"is_followed", input.is_followed}});
  }
  if (sql_.own()) setup["own"] = describe_table(model_.home, model_.name(), *sql_.own());
  return setup;
}

Result<Json> ClusterPartitions::do_task(const Json& setup, const Json& task) {
  const auto model = from_wire<Model>(setup.at("model"));
  const std::vector<Input> inputs = TG_TRY(inputs_in(setup));
  ModelSql sql(model, inputs, 1, INT64_MAX);  // The driver keeps the time.
  if (setup.contains("own")) TG_TRY(sql.show_own(TG_TRY(open_described_table(setup.at("own")))));

  Partitions partitions;
  for (const Json& item : task) partitions.push_back(decode_partition(item.at("partition")));
  std::vector<const Partition*> wanted;
  for (const Partition& partition : partitions) wanted.push_back(&partition);
  const auto followed = std::ranges::find_if(inputs, &Input::is_followed);
  const std::vector<int64_t> sizes = followed == inputs.end()
                                         ? std::vector<int64_t>(wanted.size(), 1)
                                         : TG_TRY(TablePartitions(model, *followed, sql).gather(wanted));

  const PartitionRunner runner(model, {}, sql, 1, [](int64_t) {});
  SqlEngine engine = TG_TRY(sql.connect());
  const Handover handover = TG_TRY(Handover::join(setup.at("handover")));
  Json answers = Json::array();
  for (size_t i = 0; i < partitions.size(); ++i) {
    Json& answer = answers.emplace_back(Json{{"started_at", now()}, {"is_emptied", sizes[i] == 0}});
    if (sizes[i] == 0) continue;
    ResultRoom room{.handover = &handover};
    const Micros start = steady_now();
    Result<ResultRows> rows = runner.run(engine, {.partition = &partitions[i], .number = i},
                                         from_wire<PartitionRunner::Scripts>(task[i].at("scripts")), room);
    TG_TRY(sql.check());
    answer["elapsed"] = steady_now() - start;
    if (rows) TG_TRY(rows->leave());
    answer.update(rows ? Json{{"rows", rows->describe()}} : Json{{"error", to_wire(rows.error())}});
  }
  return answers;
}

Result<size_t> ClusterPartitions::run_some(std::span<PartitionResult> due, ResultRoom& room,
                                           const std::function<void(int64_t)>& on_rows) {
  if (due.empty()) return 0;
  const int concurrency = model_.partitions.concurrency;
  const size_t most_tasks = concurrency > 0 ? concurrency : tasks_a_core * TG_TRY(cluster_.width());
  due = due.first(std::min(due.size(), most_tasks * most_partitions_a_task));

  // Neighbours share a task, since their rows of a followed table lie together.
  const size_t share = (due.size() + most_tasks - 1) / most_tasks;
  std::vector<std::vector<PartitionResult*>> shares;
  std::vector<Json> tasks;
  for (PartitionResult& result : due) {
    const Result<PartitionRunner::Scripts> scripts = runner_.render(*result.partition);
    if (!scripts) {
      result.started_at = now();
      result.rows = std::unexpected(scripts.error());
      continue;
    }
    if (shares.empty() || shares.back().size() == share) {
      shares.emplace_back();
      tasks.push_back(Json::array());
    }
    shares.back().push_back(&result);
    tasks.back().push_back({{"partition", encode_partition(*result.partition)}, {"scripts", to_wire(*scripts)}});
  }
  const auto take_all = [&](size_t number, const Json& answers) -> Result<void> {
    for (size_t i = 0; i < answers.size(); ++i) {
      PartitionResult& result = *shares[number].at(i);
      take(answers[i], result, room);
      if (result.succeeded()) on_rows((*result.rows)->size());
    }
    return {};
  };
  const Result<void> done = cluster_.run({.kind = task_kind,
                                          .title = model_.name(),
                                          .setup = setup(*room.handover),
                                          .count = tasks.size(),
                                          .task = [&](size_t number) { return tasks[number]; },
                                          .take = take_all,
                                          .check = [&] { return sql_.check(); }});
  // A run that has to stop still commits what is finished.
  if (sql_.check()) TG_TRY(done);
  return due.size();
}

}  // namespace tidegate
