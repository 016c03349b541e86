// The commands that run pipelines, models and workflows by hand.
#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/cluster.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/session_console.h"
#include "models/inputs.h"
#include "models/model_run.h"

namespace tidegate::cli {
namespace {

using Models = std::vector<const ModelEntry*>;

ModelOptions model_options(const Arguments& arguments) {
  return {.full = arguments.full,
          .dry_run = arguments.dry_run,
          .partitions = arguments.partitions,
          .errored = arguments.errored,
          .threads = threads_of(arguments)};
}

RunOptions pipeline_options(const Arguments& arguments, Cluster* cluster) {
  return {.full = arguments.full,
          .dry_run = arguments.dry_run,
          .tables = arguments.tables,
          .threads = threads_of(arguments),
          .cluster = cluster};
}

// Digdag's words are taken too.
Result<std::optional<Micros>> session_of(const Arguments& arguments, const Timing& timing) {
  if (!arguments.session) return std::nullopt;
  const std::string& text = *arguments.session;
  if (text == "schedule" || text == "last") return timing.latest(now()).time;
  if (text == "daily" || text == "hourly") return Timetable(*Cron::parse("@" + text), timing.zone).at_or_before(now());
  return TG_TRY(within("--session", parse_session_time(text, timing.zone)));
}

Result<int> run_workflow(const Arguments& arguments, const Project& project, const Runnable& workflow) {
  if (arguments.full || arguments.follow || !arguments.tables.empty() || !arguments.partitions.empty() ||
      arguments.errored)
    return usage("a workflow takes only --session, --rerun and --dry-run", "its `run>` steps take `full` and `tables`");
  const std::optional<Micros> session = TG_TRY(session_of(arguments, *workflow.timing));
  start_running();
  SessionConsole console(arguments.format, arguments.dry_run);
  console.begin(workflow);
  const std::unique_ptr<Cluster> cluster = cluster_of(arguments, [&](const std::string& line) { console.say(line); });
  const Runner runner(project, console, this_host(), threads_of(arguments), cluster.get());
  Asked asked = runner.usual();
  asked.reruns = arguments.rerun;
  asked.pipeline.dry_run = arguments.dry_run;
  TG_TRY(runner.run(workflow, session, asked));
  return console.finish();
}

// Pipelines first, since they read nothing of the lake. What fails stops nothing else.
Result<int> run_in_order(const Arguments& arguments, const Project& project, const Project::Selection& chosen,
                         ModelOptions options) {
  const bool names_partitions = !options.partitions.empty() || options.errored;
  if (names_partitions && (chosen.models.size() != 1 || !chosen.pipelines.empty()))
    return usage("--partition and --errored-partitions need one model",
                 "as in `tidegate run revenue --errored-partitions`");
  for (const Pipeline& pipeline : chosen.pipelines) TG_TRY(pipeline.source);
  Models models = TG_TRY(unbuilt_upstream(project, chosen.models));
  models.insert(models.end(), chosen.models.begin(), chosen.models.end());
  models = TG_TRY(in_running_order(project, models));

  TG_TRY(session_of(arguments, project.timing()));  // A wrong --session is refused once, before anything runs.

  start_running();
  SessionConsole console(arguments.format, arguments.dry_run);
  const std::unique_ptr<Cluster> cluster = cluster_of(arguments, [&](const std::string& line) { console.say(line); });
  options.cluster = cluster.get();
  const RunOptions of_pipeline = pipeline_options(arguments, cluster.get());
  const Runner runner(project, console, this_host(), options.threads, cluster.get());
  // False if it has no need of a session.
  const auto run_in_session = [&](const Runnable& runnable, const ModelOptions& of_model) {
    console.begin(runnable);
    if (!arguments.session && !Runner::takes_turns(runnable)) return false;
    const Result<void> done = session_of(arguments, *runnable.timing).and_then([&](std::optional<Micros> session) {
      return within(printable(runnable.name), runner.run(runnable, session, {of_pipeline, of_model}));
    });
    if (!done) console.fail(done.error());
    return true;
  };
  const auto is_stopped = [&] {
    const Result<void> going = check_interrupt();
    if (!going) console.fail(going.error());
    return !going;
  };
  for (const Pipeline& pipeline : chosen.pipelines) {
    if (is_stopped() || run_in_session(Runnable::of(pipeline), options)) continue;
    Result<RunRecord> record = PipelineRunner(pipeline, of_pipeline, console.tables()).run();
    if (!record && chosen.pipelines.size() + models.size() == 1) return std::unexpected(record.error());
    console.ran(record ? *record : RunRecord{.pipeline = pipeline.name, .started_at = now(), .error = record.error()});
  }
  for (const ModelEntry* entry : models) {
    const ModelOptions unasked{.dry_run = options.dry_run, .threads = options.threads, .cluster = options.cluster};
    const ModelOptions& own = std::ranges::contains(chosen.models, entry) ? options : unasked;
    if (is_stopped() || run_in_session(Runnable::of(*entry), own)) continue;
    console.ran(run_model(project, *entry->model, own, console.tables()));
  }
  return console.finish();
}

Result<int> run_following(const Arguments& arguments, const Project& project, const std::vector<Pipeline>& pipelines) {
  if (pipelines.empty()) return usage("--follow is for pipelines", "run models without it, as often as you like");
  for (const Pipeline& pipeline : pipelines) {
    TG_TRY(pipeline.source);
    if (pipeline.timing->uses_session)
      return usage(fmt::format("--follow has no sessions, and pipeline {} depends on one", printable(pipeline.name)),
                   "give it a `schedule`, and run `tidegate serve`");
  }
  const std::unique_ptr<Cluster> cluster =
      cluster_of(arguments, [](const std::string& line) { print_stderr(line + "\n"); });
  RunOptions options = pipeline_options(arguments, cluster.get());
  options.interval = parse_duration(arguments.interval);
  if (options.interval.value_or(0) <= 0)
    return usage("--interval cannot be " + quote(arguments.interval), "write a time such as 500ms, 10s or 5m");
  start_running();
  expect_interrupt();
  const std::vector<RunRecord> failed = TG_TRY(follow(pipelines, options, arguments.format, project.timezone()));
  return failed.empty() ? exit_done : failed[0].has_only_wrong_settings() ? exit_usage : exit_failed;
}

}  // namespace

void start_running() {
  catch_interrupts();
  std::signal(SIGPIPE, SIG_IGN);  // A reader of our progress that goes away must not end the run.
}

Result<int> run(const Arguments& arguments) {
  if (arguments.due) return run_due(arguments);
  if (arguments.name.empty() && arguments.full && !arguments.all) {
    return usage("--full needs a NAME or --all",
                 "`tidegate run --full --all` loads every table of every pipeline again");
  }
  const Project project = TG_TRY(Project::open(arguments.project));
  Project::Selection chosen = TG_TRY(project.select(arguments.name));
  if (!arguments.name.empty() && !chosen.workflows.empty())
    return run_workflow(arguments, project, TG_TRY(Runnable::of(project, *chosen.workflows[0])));
  if (chosen.pipelines.empty() && chosen.models.empty())
    return usage("the project has only workflows", "name one, or run those that are due with --due");
  if (!arguments.tables.empty() && chosen.pipelines.size() != 1)
    return usage("--table needs the NAME of its pipeline", "as in `tidegate run shop --table orders`");
  if (!arguments.tables.empty()) chosen.models.clear();
  return arguments.follow ? run_following(arguments, project, chosen.pipelines)
                          : run_in_order(arguments, project, chosen, model_options(arguments));
}

Result<int> refresh(const Arguments& arguments) {
  const Project project = TG_TRY(Project::open(arguments.project));
  Project::Selection chosen = arguments.models.empty() ? TG_TRY(project.select_models()) : Project::Selection();
  for (const std::string& name : arguments.models) {
    const Models named = TG_TRY(project.select(name)).models;
    if (named.size() != 1) return usage(quote(name) + " is not a model", "`tidegate run` takes a pipeline");
    if (!std::ranges::contains(chosen.models, named[0])) chosen.models.push_back(named[0]);
  }
  if (chosen.models.empty()) return usage("the project has no model", "write one as models/NAME.sql");
  ModelOptions options = model_options(arguments);
  options.accepts_change = !arguments.models.empty();
  return run_in_order(arguments, project, chosen, std::move(options));
}

}  // namespace tidegate::cli
