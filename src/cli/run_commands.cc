// The commands that run pipelines and models.
#include <algorithm>
#include <csignal>

#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/progress.h"
#include "cli/reports.h"
#include "models/inputs.h"
#include "models/model_run.h"

namespace tidegate::cli {
namespace {

using Models = std::vector<const ModelEntry*>;

// Status 2 promises that nothing was done, so it is for runs in which every table was set up wrongly.
int exit_status(const std::vector<RunRecord>& runs) {
  bool failed = false;
  bool only_settings = true;
  for (const RunRecord& run : runs) {
    failed = failed || run.outcome() != Outcome::success;
    if (run.error && run.error->kind != ErrorKind::config) only_settings = false;
    for (const TableRecord& table : run.tables) {
      if (!table.error || table.error->kind != ErrorKind::config) only_settings = false;
    }
  }
  return !failed ? exit_done : only_settings ? exit_usage : exit_failed;
}

ModelOptions model_options(const Arguments& arguments) {
  return {.full = arguments.full,
          .dry_run = arguments.dry_run,
          .partitions = arguments.partitions,
          .errored = arguments.errored,
          .threads = threads_of(arguments)};
}

RunOptions pipeline_options(const Arguments& arguments) {
  return {.full = arguments.full,
          .dry_run = arguments.dry_run,
          .tables = arguments.tables,
          .threads = threads_of(arguments)};
}

void start_running() {
  catch_interrupts();
  std::signal(SIGPIPE, SIG_IGN);  // A reader of our progress that goes away must not end the run.
}

// Pipelines first, since they read nothing of the lake. What fails stops nothing else.
Result<int> run_in_order(const Arguments& arguments, const Project& project, const Project::Selection& chosen,
                         const ModelOptions& options) {
  const bool names_partitions = !options.partitions.empty() || options.errored;
  if (names_partitions && (chosen.models.size() != 1 || !chosen.pipelines.empty()))
    return usage("--partition and --errored-partitions need one model",
                 "as in `tidegate run revenue --errored-partitions`");
  for (const Pipeline& pipeline : chosen.pipelines) TG_TRY(pipeline.source);
  Models models = TG_TRY(unbuilt_upstream(project, chosen.models));
  models.insert(models.end(), chosen.models.begin(), chosen.models.end());
  models = TG_TRY(in_running_order(project, models));

  start_running();
  std::vector<RunRecord> runs;
  Progress progress;
  const auto add = [&](RunRecord record) {
    if (const auto& error = record.error; error && error->kind != ErrorKind::interrupted)
      print_stderr(error_text({.message = record.pipeline + ": " + error->message, .hint = error->hint}));
    runs.push_back(std::move(record));
  };
  const size_t count = chosen.pipelines.size() + models.size();
  for (const Pipeline& pipeline : chosen.pipelines) {
    if (interrupting_signal() != 0) break;
    Result<RunRecord> record = PipelineRunner(pipeline, pipeline_options(arguments), progress).run();
    if (!record && count == 1) return std::unexpected(record.error());
    add(record ? *std::move(record)
               : RunRecord{.pipeline = pipeline.name, .started_at = now(), .error = record.error()});
  }
  for (const ModelEntry* entry : models) {
    if (interrupting_signal() != 0) break;
    const ModelOptions unasked{.dry_run = options.dry_run, .threads = options.threads};
    add(run_model(project, *entry->model, std::ranges::contains(chosen.models, entry) ? options : unasked, progress));
  }
  TG_TRY(print(run_report(runs, arguments.format)));
  const int result = exit_status(runs);
  if (result != exit_done || runs.size() < count) TG_TRY(check_interrupt());
  return result;
}

Result<int> run_following(const Arguments& arguments, const Project& project, const std::vector<Pipeline>& pipelines) {
  if (pipelines.empty()) return usage("--follow is for pipelines", "run models without it, as often as you like");
  for (const Pipeline& pipeline : pipelines) TG_TRY(pipeline.source);
  RunOptions options = pipeline_options(arguments);
  options.interval = parse_duration(arguments.interval);
  if (options.interval.value_or(0) <= 0)
    return usage("--interval cannot be " + quote(arguments.interval), "write a time such as 500ms, 10s or 5m");
  start_running();
  return exit_status(TG_TRY(follow(pipelines, options, arguments.format, project.timezone())));
}

}  // namespace

Result<int> run(const Arguments& arguments) {
  if (arguments.name.empty() && arguments.full && !arguments.all) {
    return usage("--full needs a NAME or --all",
                 "`tidegate run --full --all` loads every table of every pipeline again");
  }
  const Project project = TG_TRY(Project::open(arguments.project));
  Project::Selection chosen = TG_TRY(project.select(arguments.name));
  if (!arguments.tables.empty() && chosen.pipelines.size() != 1)
    return usage("--table needs the NAME of its pipeline", "as in `tidegate run shop --table orders`");
  if (!arguments.tables.empty()) chosen.models.clear();
  return arguments.follow ? run_following(arguments, project, chosen.pipelines)
                          : run_in_order(arguments, project, chosen, model_options(arguments));
}

Result<int> refresh(const Arguments& arguments) {
  const Project project = TG_TRY(Project::open(arguments.project));
  Project::Selection chosen = arguments.models.empty() ? TG_TRY(project.select("")) : Project::Selection();
  chosen.pipelines.clear();
  for (const std::string& name : arguments.models) {
    const Models named = TG_TRY(project.select(name)).models;
    if (named.size() != 1) return usage(quote(name) + " is not a model", "`tidegate run` takes a pipeline");
    if (!std::ranges::contains(chosen.models, named[0])) chosen.models.push_back(named[0]);
  }
  if (chosen.models.empty()) return usage("the project has no model", "write one as models/NAME.sql");
  ModelOptions options = model_options(arguments);
  options.accepts_change = !arguments.models.empty();
  return run_in_order(arguments, project, chosen, options);
}

}  // namespace tidegate::cli
