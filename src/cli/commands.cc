#include "cli/commands.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "base/zone.h"
#include "cli/print_rows.h"
#include "cli/reports.h"
#include "models/ledger.h"
#include "models/model_run.h"
#include "project/text_file.h"
#include "schedule/schedule_status.h"
#include "sources/singer/state_text.h"
#include "sync/query.h"
#include "sync/state.h"
#include "sync/state_import.h"
#include "sync/tap_state.h"

namespace tidegate::cli {
namespace {

// Each thread is a connection to somebody's production database, so a large machine does not get more unasked.
constexpr int most_default_threads = 8;

void print_warnings(const Names& warnings) {
  for (const std::string& warning : warnings) print_stderr(warning_text(warning));
}

Result<std::vector<Pipeline>> chosen_pipelines(const Arguments& arguments) {
  const Project project = TG_TRY(Project::open(arguments.project));
  const Project::Selection chosen = TG_TRY(project.select(arguments.name));
  if (!arguments.name.empty()) TG_TRY(one_pipeline(project, arguments.name));
  if (!arguments.tables.empty() && chosen.pipelines.size() == 1) return chosen.pipelines;
  if (arguments.tables.empty() || chosen.homes().size() == 1) return chosen.homes();
  return usage("--table needs the NAME of its pipeline", "as in `tidegate run shop --table orders`");
}

// A time with no offset is in `timezone`, and a length of time is that long ago.
Result<Micros> parse_moment(const std::string& text, const std::string& timezone) {
  if (const auto ago = parse_duration(text)) return now() - *ago;
  const auto parsed = parse_timestamp(text);
  if (!parsed)
    return usage("--as-of cannot be " + quote(text),
                 "write a time such as 2026-04-27T06:00:00Z, or 2h for two hours ago");
  return parsed->has_offset ? parsed->time : instant_of(timezone, parsed->time);
}

// Runs `change`, if there is one, and prints the bookmarks as they then are.
Result<int> show_state(const Arguments& arguments, const std::function<Result<void>(const Target&)>& change) {
  const Pipeline pipeline = TG_TRY(one_pipeline(TG_TRY(Project::open(arguments.project)), arguments.name));
  const Target target = TG_TRY(Target::open(pipeline));
  if (change) TG_TRY(change(target));
  Json state = TG_TRY(read_state(target));
  Json shown = Json::object();
  int result = exit_done;
  for (const PipelineTable& table : TG_TRY(choose_tables(pipeline, TG_TRY(target.known_tables()), arguments.tables))) {
    if (!state["bookmarks"].contains(table.name)) continue;
    const Json& entry = shown[table.name] = state["bookmarks"][table.name];
    if (!entry.contains("error")) continue;
    print_stderr(error_text({.message = entry.value("error", ""), .hint = entry.value("hint", "")}));
    result = exit_failed;
  }
  state["bookmarks"] = std::move(shown);
  if (pipeline.reader == Reader::tap)
    state["tap_state"] = parse_json(TG_TRY(TapState::read(target)).state).value_or(Json());
  TG_TRY(print(state_report(state, arguments.format)));
  return result;
}

}  // namespace

Result<Pipeline> one_pipeline(const Project& project, const std::string& name) {
  if (name.empty()) return usage("NAME is empty", "name a pipeline");
  const std::vector<Pipeline> homes = TG_TRY(project.select(name)).homes();
  if (homes.empty()) return usage(quote(name) + " is a workflow, which has no tables", "name a pipeline or a model");
  return homes[0];
}

std::unexpected<Error> usage(std::string message, std::string hint) {
  return fail(ErrorKind::config, std::move(message), std::move(hint));
}

int threads_of(const Arguments& arguments) {
  return arguments.threads > 0 ? arguments.threads : std::clamp(usable_cores(), 2, most_default_threads);
}

Result<std::optional<Micros>> max_age_of(const Arguments& arguments) {
  const std::optional<Micros> max_age = parse_duration(arguments.max_age);
  if (!max_age && !arguments.max_age.empty()) {
    return usage("--max-age cannot be " + quote(arguments.max_age), "write a time such as 90m, 26h or 7d");
  }
  return max_age;
}

Result<int> status(const Arguments& arguments) {
  const std::optional<Micros> max_age = TG_TRY(max_age_of(arguments));
  const Project project = TG_TRY(Project::open(arguments.project));
  std::vector<PipelineStatus> all;
  const Project::Selection chosen = TG_TRY(project.select(arguments.name));
  const auto add_schedules = [&](const Result<Runnable>& runnable) {
    const Result<void> added =
        runnable.and_then([&](const Runnable& one) { return add_schedule_status(one, max_age, all.back()); });
    if (!added) all.back().problems.push_back(added.error());
  };
  for (const Pipeline& pipeline : chosen.homes()) {
    all.push_back(TG_TRY(read_status(pipeline, max_age)));
    add_schedules(Runnable::of(pipeline));
  }
  for (const Project::WorkflowEntry* entry : chosen.workflows) {
    all.push_back({.name = entry->name, .is_workflow = true});
    add_schedules(Runnable::of(project, *entry));
  }
  for (size_t i = chosen.pipelines.size(); const ModelEntry* entry : chosen.models) {
    if (!entry->model) all[i].problems.push_back(entry->model.error());
    ++i;
  }
  TG_TRY(print(status_report(all, arguments.format, project.timezone())));
  int result = exit_done;
  for (const PipelineStatus& one : all) {
    print_warnings(one.warnings);
    for (const Error& problem : one.problems) print_stderr(error_text(problem, "problem"));
    if (!one.problems.empty()) result = exit_problem;
  }
  return result;
}

Result<int> logs(const Arguments& arguments) {
  const Project project = TG_TRY(Project::open(arguments.project));
  if (!arguments.name.empty() && !TG_TRY(project.select(arguments.name)).workflows.empty()) return sessions(arguments);
  const Pipeline pipeline = TG_TRY(one_pipeline(project, arguments.name));
  std::vector<RunRecord> runs;
  Names warnings;
  const auto keep = [&](RunRecord record) {
    runs.push_back(std::move(record));
    return std::ssize(runs) < arguments.last;
  };
  TG_TRY(TG_TRY(Target::open(pipeline)).log().read(keep, warnings));
  print_warnings(warnings);
  if (runs.empty())
    print_stderr(fmt::format("{} {} has not run yet\n", pipeline.reader == Reader::model ? "model" : "pipeline",
                             printable(pipeline.name)));
  TG_TRY(print(logs_report(runs, arguments.format, project.timezone())));
  return exit_done;
}

Result<int> partitions(const Arguments& arguments) {
  const Project project = TG_TRY(Project::open(arguments.project));
  const Project::Selection chosen = TG_TRY(project.select(arguments.name));
  if (chosen.models.size() != 1 || arguments.name.empty())
    return usage(quote(arguments.name) + " is not a model", "`tidegate status` shows a pipeline's tables");
  Names warnings;
  const Partitions all =
      TG_TRY(list_partitions(project, TG_TRY(chosen.models[0]->model), threads_of(arguments), warnings));
  print_warnings(warnings);
  Json shown = Json::array();
  for (const Partition& partition : all) {
    const bool is_wanted = partition.status_name() == "pending"
                               ? arguments.pending
                               : partition.status_name() == "errored" && arguments.errored;
    if (is_wanted || (!arguments.pending && !arguments.errored)) shown.push_back(partition.to_json());
  }
  TG_TRY(print(partitions_report(shown, arguments.format, project.timezone())));
  return exit_done;
}

Result<int> state_show(const Arguments& arguments) { return show_state(arguments, nullptr); }

Result<int> state_set(const Arguments& arguments) {
  if (arguments.tables.size() != 1)
    return usage("state set takes one --table", "as in `tidegate state set shop --table events 1200`");
  return show_state(arguments, [&](const Target& target) -> Result<void> {
    TG_TRY(set_state(target, arguments.tables[0], arguments.value));
    print_stderr(
        "The next run reads from that value, less the table's lookback. Older changes that the lake lacks stay out of "
        "it.\n");
    return {};
  });
}

Result<int> state_reset(const Arguments& arguments) {
  return show_state(arguments, [&](const Target& target) -> Result<void> {
    // The slot goes first: if that fails nothing has changed, and tables that have lost theirs say so.
    const Names dropped = arguments.drop_slot ? TG_TRY(drop_log(target)) : Names();
    if (arguments.drop_slot)
      print_stderr(dropped.empty() ? "There was no slot to drop.\n" : listing("Dropped", dropped) + ".\n");
    const Names reset = TG_TRY(reset_state(target, arguments.tables));
    print_stderr(reset.empty() ? "There was no bookmark to reset.\n"
                               : listing("The next run loads afresh:", reset) + ". Their rows stay until then.\n");
    return {};
  });
}

Result<int> state_import(const Arguments& arguments) {
  return show_state(arguments, [&](const Target& target) -> Result<void> {
    const std::string shown = printable(arguments.file);
    const std::string state =
        TG_TRY(within(shown, state_in_file(TG_TRY(read_text_file(arguments.file, shown))),
                      "give the state.json of DataSpoc Pipe, or what `meltano state get` prints"));
    for (const std::string& note : TG_TRY(import_state(target, state))) print_stderr(note + "\n");
    return {};
  });
}

Result<int> maintain(const Arguments& arguments) {
  const std::vector<Pipeline> pipelines = TG_TRY(chosen_pipelines(arguments));
  catch_interrupts();
  std::vector<Maintenance> all;
  int result = exit_done;
  const auto report = [&](const std::string& what, const Error& error) {
    print_stderr(error_text({.message = printable(what) + ": " + error.message, .hint = error.hint}));
    result = exit_failed;
  };
  for (const Pipeline& pipeline : pipelines) {
    const auto sweep_ledgers = [&](Store& store, const Table& table) {
      return pipeline.reader == Reader::model ? Ledgers(store, pipeline.name).sweep(table) : Result<void>();
    };
    Result<Maintenance> done = maintain_pipeline(pipeline, arguments.tables, threads_of(arguments), sweep_ledgers);
    TG_TRY(check_interrupt());
    if (!done && pipelines.size() == 1) return std::unexpected(done.error());
    if (!done) {
      report(pipeline.name, done.error());
      continue;
    }
    for (const Maintenance::OfTable& table : all.emplace_back(*std::move(done)).tables) {
      if (table.error) report(pipeline.name + "." + table.name, *table.error);
    }
  }
  TG_TRY(print(maintenance_report(all, arguments.format)));
  return result;
}

Result<int> query(const Arguments& arguments) {
  if (trim(arguments.sql).empty())
    return usage("the SQL is empty", "as in `tidegate query \"SELECT count(*) FROM shop.orders\"`");
  const Project project = TG_TRY(Project::open(arguments.project));
  QueryOptions options{.history = arguments.history};
  if (arguments.as_of) options.as_of = TG_TRY(parse_moment(*arguments.as_of, project.timezone()));
  QueryResult result = TG_TRY(query_project(project, arguments.sql, options));
  print_warnings(result.warnings);
  TG_TRY(print_rows(result.rows, arguments.format, arguments.raw));
  return exit_done;
}

}  // namespace tidegate::cli
