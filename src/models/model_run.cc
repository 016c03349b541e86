#include "models/model_run.h"

#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/value_text.h"
#include "models/refresh.h"
#include "run/transfer.h"
#include "sql/sql_text.h"
#include "sync/table_steps.h"

namespace tidegate {
namespace {

constexpr size_t most_failures_shown = 10;

Result<std::optional<ModelPosition>> position_of(const Table& table) {
  const std::optional<Bookmark> bookmark = TG_TRY(Bookmark::of(table));
  if (!bookmark || bookmark->reader != Reader::model) return std::nullopt;
  return ModelPosition::from_json(bookmark->position);
}

Names own_folders(const Target& target) {
  const Pipeline& home = target.pipeline();
  return {target.store().uri(home.table_path(home.name)), target.store().uri(".tidegate")};
}

std::string describe_failure(const Partition& partition) {
  if (partition.key.empty()) return partition.error->message;
  Json data = partition.data;
  data.erase("files");
  if (data.contains("uri")) data = Json(data["uri"]);
  return fmt::format("partition {} {}: {}", partition.key, printable(utf8_prefix(compact_json(data), 300)),
                     partition.error->message);
}

// One attempt, from one version of the model's table.
class ModelRun {
 public:
  ModelRun(const Model& model, const ModelOptions& options, const RunContext& context, std::vector<Input> inputs,
           Table& table, Micros deadline, TableReport& report)
      : model_(model),
        options_(options),
        context_(context),
        spec_(model.home.tables[0]),
        inputs_(std::move(inputs)),
        table_(table),
        ledgers_(context.target.store(), model.name()),
        sql_(model, inputs_, options.threads, deadline),
        report_(report),
        record_(report.record) {}

  Result<void> run() {
    const bool goes_on = TG_TRY(starting_point(context_, spec_, table_)).has_value();
    if (goes_on && looks_at_own_rows()) TG_TRY(sql_.show_own(table_));
    std::optional<ModelPosition> stored = TG_TRY(position_of(table_));
    if (goes_on && stored->state_is_due && reads_itself(model_, model_.state) && !options_.dry_run)
      stored = TG_TRY(catch_up_state(*stored));
    const bool names_some = !options_.partitions.empty();
    const bool has_rows = table_.state() && table_.state()->rows > 0;
    const ModelPlanner planner{.model = model_,
                               .inputs = inputs_,
                               .sql = sql_,
                               .ledgers = ledgers_,
                               .own = own_folders(context_.target),
                               .stored = stored,
                               .afresh = !goes_on,
                               .accepts_change = options_.accepts_change,
                               .needs_partitions = names_some,
                               .has_rows = has_rows};
    plan_ = TG_TRY(planner.plan());
    if (plan_.rebuilds && (names_some || (options_.errored && has_rows)))
      return fail(ErrorKind::config, model_.name() + " has to be built whole first",
                  fmt::format("run `tidegate run {}`", printable(model_.name())));
    const std::vector<Partition*> chosen = TG_TRY(choose());
    std::vector<Partition*> dropped;
    for (Partition& partition : plan_.partitions) {
      if (partition.has_vanished && model_.partitions.drops_vanished && !names_some && !options_.errored)
        dropped.push_back(&partition);
    }
    announce(std::ssize(chosen), stored);
    const int64_t left =
        std::ranges::count_if(plan_.partitions, &Partition::is_due) - std::ranges::count_if(chosen, &Partition::is_due);
    if (left > 0) record_.partitions["still_due"] = left;
    if (options_.dry_run) return {};

    const auto on_rows = [&](int64_t rows) { context_.observer.advanced(model_.name(), rows); };
    Refresh refresh(refresh_context(on_rows), plan_, stored);
    const bool is_idle = plan_.is_unchanged && plan_.position.to_json() == stored->to_json();
    Result<void> done = is_idle ? Result<void>() : refresh.run(chosen, dropped);
    if (done && plan_.position.state_is_due && !plan_.rebuilds && !model_.state.is_empty()) done = refresh.save_state();
    record_.partitions.update(
        {{"succeeded", refresh.succeeded()}, {"failed", refresh.failed().size()}, {"dropped", refresh.dropped()}});
    TG_TRY(done);
    if (!plan_.rebuilds) TG_TRY(tidy_up());
    return refresh.failed().empty() ? run_tests() : complain(refresh.failed(), std::ssize(chosen));
  }

 private:
  Refresh::Context refresh_context(std::function<void(int64_t)> on_rows) {
    return {model_, context_.target, inputs_,          ledgers_,           sql_,
            table_, record_,         options_.threads, std::move(on_rows), options_.cluster};
  }

  bool looks_at_own_rows() const {
    return std::ranges::any_of(std::array{&model_.sql, &model_.pre_exec, &model_.post_exec, &model_.partitions.text},
                               [&](const Template* script) { return reads_itself(model_, *script); });
  }

  // A run has ended between its rows and its state.
  Result<ModelPosition> catch_up_state(const ModelPosition& stored) {
    ModelPlan plan{.is_unchanged = true, .position = stored};
    TG_TRY(within("the state of its last run", Refresh(refresh_context(nullptr), plan, stored).save_state()));
    return plan.position;
  }

  Result<std::vector<Partition*>> choose() {
    for (const std::string& key : options_.partitions) {
      const auto found = std::ranges::find(plan_.partitions, key, &Partition::key);
      if (found != plan_.partitions.end() && !found->has_vanished) continue;
      return fail(ErrorKind::config,
                  fmt::format("{} has no partition {}{}", printable(model_.name()), quote(key),
                              found != plan_.partitions.end() ? " at its source any more" : ""),
                  fmt::format("`tidegate partitions {}` lists their keys", printable(model_.name())));
    }
    const bool takes_all = plan_.rebuilds || (options_.partitions.empty() && !options_.errored);
    std::vector<Partition*> chosen;
    for (Partition& partition : plan_.partitions) {
      const bool is_wanted = takes_all || (options_.errored && partition.status == Partition::Status::errored);
      if ((is_wanted && partition.is_due()) || std::ranges::contains(options_.partitions, partition.key))
        chosen.push_back(&partition);
    }
    return chosen;
  }

  void announce(int64_t chosen, const std::optional<ModelPosition>& stored) {
    record_.warnings.insert(record_.warnings.end(), plan_.warnings.begin(), plan_.warnings.end());
    if (plan_.rebuilds && stored && stored->counts.contains("vanished"))
      record_.warnings.push_back(fmt::format("the rows of {} are not part of a rebuild",
                                             counted(stored->counts.at("vanished"), "vanished partition")));
    record_.whole = plan_.rebuilds;
    record_.reading = model_.is_partitioned() ? counted(chosen, "partition") : plan_.rebuilds ? "all rows" : "new rows";
    record_.partitions = model_.is_partitioned() ? Json{{"due", chosen}} : Json::object();
    if (stored) record_.bookmark = stored->to_json().at("shown");
    context_.observer.started(model_.name(), record_.reading, std::nullopt);
  }

  Result<void> tidy_up() {
    TG_TRY(conclude(context_, spec_, table_, report_));
    if (!report_.swept) return {};
    const Result<void> swept =
        ledgers_.sweep(table_).and_then([&] { return context_.target.log().trim().transform([](int64_t) {}); });
    if (!swept) record_.warnings.push_back("old records were left behind: " + swept.error().message);
    return {};
  }

  Result<void> complain(const std::vector<const Partition*>& failed, int64_t chosen) {
    for (size_t i = 1; i < std::min(failed.size(), most_failures_shown); ++i)
      record_.warnings.push_back(describe_failure(*failed[i]));
    const std::string tally = fmt::format("\n{} of {} failed, and will be tried again by the next run",
                                          thousands(std::ssize(failed)), counted(chosen, "partition"));
    return fail(describe_failure(*failed[0]) + (model_.is_partitioned() ? tally : ""), failed[0]->error->hint);
  }

  // Also after a run that had nothing to do, or a failure would be heard of only once.
  Result<void> run_tests() {
    if (model_.tests.empty()) return {};
    TG_TRY(sql_.show_own(table_));
    SqlEngine engine = TG_TRY(sql_.connect());
    Names failures;
    for (const Model::Test& test : model_.tests) {
      const ModelSql::Frame frame =
          test.is_assertion
              ? ModelSql::Frame{fmt::format("SELECT count(*) FROM {} WHERE NOT (", enclose(model_.name(), '"')), ")"}
              : ModelSql::Frame{"SELECT count(*) FROM (", ")"};
      int64_t count = 0;
      const auto take = [&](const Batch& rows) -> Result<void> {
        count = parse_integer(value_text(*rows->column(0), 0)).value_or(0);
        return {};
      };
      const Result<void> ran = sql_.run(engine, test.sql, plan_.scope(), take, frame);
      TG_TRY(sql_.check());
      if (!ran) failures.push_back(fmt::format("test {} could not be run: {}", quote(test.name), ran.error().message));
      if (count > 0) failures.push_back(fmt::format("test {} fails for {}", quote(test.name), counted(count, "row")));
    }
    return failures.empty()
               ? Result<void>()
               : fail(join(failures, "\n"), "its rows are committed all the same; look at them with `tidegate query`");
  }

  const Model& model_;
  const ModelOptions& options_;
  const RunContext& context_;
  const PipelineTable& spec_;
  std::vector<Input> inputs_;
  Table& table_;
  Ledgers ledgers_;
  ModelSql sql_;
  TableReport& report_;
  TableRecord& record_;
  ModelPlan plan_;
};

Result<void> try_model(const Project& project, const Model& model, const ModelOptions& options,
                       const RunContext& context, TableReport& report) {
  if ((!options.partitions.empty() || options.errored) && (!model.incremental || !model.is_partitioned()))
    return fail(ErrorKind::config, model.name() + " is not an incremental model with partitions", "run it whole");
  const Micros deadline = steady_now() + model.timeout;
  return retry_conflicts([&]() -> Result<void> {
    Table table = TG_TRY(context.target.open_table(model.name()));
    if (!table.exists() && !options.dry_run) TG_TRY(context.target.check_bucket());
    ModelRun run(model, options, context, TG_TRY(open_inputs(project, model)), table, deadline, report);
    return table.unless_overtaken(catching([&] { return run.run(); }));
  });
}

}  // namespace

RunRecord run_model(const Project& project, const Model& model, const ModelOptions& options, Observer& observer) {
  const Micros start = steady_now();
  RunRecord record{
      .pipeline = model.name(), .started_at = now(), .dry_run = options.dry_run, .session = options.session};
  TableReport report{.record = {.name = model.name(), .method = model_method, .warnings = model.home.warnings}};
  const Result<Target> target = Target::open(model.home);
  const RunOptions run_options{.full = options.full, .dry_run = options.dry_run, .threads = options.threads};
  LocalExecutor executor(options.threads);
  const Result<void> done = target.and_then([&](const Target& opened) {
    return catching(
        [&] { return try_model(project, model, options, {opened, run_options, executor, observer}, report); });
  });
  if (!done) report.record.error = done.error();
  if (!model.is_partitioned()) report.record.partitions = nullptr;
  record.duration = report.record.duration = steady_now() - start;
  observer.finished(model.name(), record.tables.emplace_back(std::move(report.record)));
  if (options.dry_run || !target || (!done && done.error().kind == ErrorKind::config)) return record;
  if (const Result<void> logged = within("the run could not be recorded", target->log().add(record)); !logged)
    record.error = logged.error();
  return record;
}

Result<Partitions> list_partitions(const Project& project, const Model& model, int threads, Names& warnings) {
  if (!model.is_partitioned())
    return fail(ErrorKind::config, printable(model.name()) + " has no partitions",
                "`tidegate status` shows its last run");
  const Target target = TG_TRY(Target::open(model.home));
  const Table table = TG_TRY(target.open_table(model.name()));
  const Ledgers ledgers(target.store(), model.name());
  const std::optional<ModelPosition> stored = TG_TRY(position_of(table));
  const auto plan = [&]() -> Result<ModelPlan> {
    const std::vector<Input> inputs = TG_TRY(open_inputs(project, model));
    ModelSql sql(model, inputs, threads, steady_now() + model.timeout);
    if (stored && reads_itself(model, model.partitions.text)) TG_TRY(sql.show_own(table));
    const bool was_reset = stored && TG_TRY(Bookmark::of(table))->reset;
    const ModelPlanner planner{.model = model,
                               .inputs = inputs,
                               .sql = sql,
                               .ledgers = ledgers,
                               .own = own_folders(target),
                               .stored = stored,
                               .afresh = was_reset,
                               .needs_partitions = true};
    return planner.plan();
  };
  Result<ModelPlan> next = catching(plan);
  if (!next && !stored) return std::unexpected(next.error());
  if (!next) warnings.push_back("these are as the last run left them: " + next.error().message);
  if (next) warnings.insert(warnings.end(), next->warnings.begin(), next->warnings.end());
  // One that is not incremental has all of them due at any time, which says nothing.
  const auto has_failed = [](const Partition& partition) { return partition.error.has_value(); };
  if (!next || (!model.incremental && next->keeps_definition && std::ranges::none_of(next->partitions, has_failed)))
    return ledgers.read(stored->ledger);
  return std::move(next->partitions);
}

Result<std::vector<const ModelEntry*>> unbuilt_upstream(const Project& project,
                                                        const std::vector<const ModelEntry*>& chosen) {
  std::vector<const ModelEntry*> all = chosen;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!all[i]->model) return std::unexpected(all[i]->model.error());
    for (const ModelEntry* above : upstream_of(project, *all[i]->model)) {
      if (!std::ranges::contains(all, above) &&
          !TG_TRY(TG_TRY(Target::open(above->home)).open_table(above->name())).exists())
        all.push_back(above);
    }
  }
  return std::vector(all.begin() + std::ssize(chosen), all.end());
}

}  // namespace tidegate
