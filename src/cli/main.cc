// The command line's grammar and help. The commands themselves are declared in commands.h.

#include <CLI/CLI.hpp>

#include <csignal>

#include "base/installation.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/version.h"

namespace tidegate::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", version());
    app_.footer(
        "Example:\n  tidegate sync postgres://reader@localhost/shop ./lake\n  tidegate run shop && tidegate status "
        "shop\n\n"
        "Exit status: 0 done, 1 a run failed, 2 wrong usage or configuration, 3 status, check or verify found a "
        "problem.");
    app_.get_formatter()->enable_footer_formatting(false);
    app_.require_subcommand(0, 1);
    add_common_options(app_);
    add_start();
    add_run();
    add_trust();
    add_models();
    add_schedules();
    add_serve();
    add_reports();
    add_state();
    add_query();
    add_maintain();
  }

  Result<int> execute(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);  // Help or the version.
    } catch (const CLI::ParseError& error) {
      return fail(ErrorKind::config, complaint(error), "see `" + words_so_far() + " --help`");
    }
    if (command_ != nullptr) return command_(arguments_);
    print_stderr(app_.help());
    return exit_usage;
  }

 private:
  std::string words_so_far() const {
    std::string words = "tidegate";
    for (const CLI::App* app = &app_; !app->get_subcommands().empty();) {
      app = app->get_subcommands()[0];
      words += " " + app->get_name();
    }
    return words;
  }

  // CLI11 repeats the words that it did not expect, and a URL among them may hold a password.
  std::string complaint(const CLI::ParseError& error) const {
    const Names extra = app_.remaining(/*recurse=*/true);
    if (extra.empty()) return std::string_view(error.what()).contains("://") ? "an argument is wrong" : error.what();
    const std::string word = extra[0].contains("://") ? "a URL" : quote(extra[0]);
    if (!app_.get_subcommands().empty() || extra[0].starts_with('-')) return word + " was not expected";
    Names commands;
    for (const CLI::App* command : app_.get_subcommands(nullptr)) {
      if (!command->get_group().empty()) commands.push_back(command->get_name());
    }
    return word + " is not a command; " + suggest(extra[0], commands, listing("there are", commands));
  }

  void add_common_options(CLI::App& app) {
    app.add_option("--project", arguments_.project, "The project's folder (default: here)")->type_name("DIR");
    const auto set_format = [this](const std::string& name) {
      arguments_.format = name == "json" ? Format::json : name == "csv" ? Format::csv : Format::table;
    };
    app.add_option_function<std::string>("--output", set_format, "How to print results (default: table)")
        ->check(CLI::IsMember({"table", "json", "csv"}))
        ->option_text("table|json|csv");
  }

  CLI::App& add(CLI::App& parent, const std::string& name, Command command, const std::string& purpose,
                const std::string& example) {
    CLI::App& app = *parent.add_subcommand(name, purpose)->footer("Example:\n  " + example);
    if (command != nullptr) app.callback([this, command] { command_ = command; });
    add_common_options(app);
    return app;
  }

  CLI::Option* add_name(CLI::App& app, const std::string& more = "") {
    return app.add_option("NAME", arguments_.name, "A pipeline, model or workflow, or the path of its file" + more)
        ->type_name("");
  }

  CLI::Option* add_tables(CLI::App& app, const std::string& purpose) {
    return app.add_option("--table", arguments_.tables, purpose)->allow_extra_args(false)->option_text("T");
  }

  void add_threads(CLI::App& app) {
    app.add_option("--threads", arguments_.threads, "Tasks at once (default: the cores, from 2 to 8)")
        ->check(CLI::Range(1, 256))
        ->option_text("N");
  }

  void add_start() {
    CLI::App& quick = add(app_, "sync", sync, "Bring a lake up to date with a database, with no files to write",
                          "tidegate sync postgres://reader@localhost/shop ./lake");
    CLI::App& start = add(app_, "init", init, "Write a commented project for a database",
                          "tidegate init postgres://reader@localhost/shop");
    for (CLI::App* app : {&quick, &start}) {
      app->add_option("URL", arguments_.url, "postgres://, mysql:// or sqlite:")->required()->type_name("");
      add_tables(*app, "Only this table; may be repeated");
    }
    quick.add_option("LAKE", arguments_.lake, "A folder or a bucket")->required()->type_name("");
    quick.add_flag("--log", arguments_.log, "Allow a replication slot in Postgres, for tables that no cursor suits");
    quick.add_flag("--full", arguments_.full, "Choose each table's method anew, and load every row again");
    quick.add_flag("--dry-run", arguments_.dry_run, "Say what would be chosen and read, and write nothing");
    add_threads(quick);
    start.add_option("--lake", arguments_.lake, "Go on with the tables that `sync` keeps there")->type_name("LAKE");
  }

  void add_trust() {
    add_name(add(app_, "check", check, "Say what could lose rows or fail, and how to mend it", "tidegate check shop"),
             " (default: all)");

    CLI::App& app =
        add(app_, "verify", verify, "Compare the lake with its source", "tidegate verify shop --table orders --repair");
    add_name(app)->required();
    add_tables(app, "Only this table; may be repeated");
    app.add_flag("--keys", arguments_.keys, "Read only keys and cursors");
    app.add_flag("--repair", arguments_.repair, "Commit the rows that differ");
    add_threads(app);

    add(app_, "schema", schema, "Print the JSON Schema of a kind of file, for an editor",
        "tidegate schema pipeline > schemas/pipeline.json")
        .add_option("KIND", arguments_.value)
        ->required()
        ->check(CLI::IsMember({"project", "pipeline", "model", "workflow"}))
        ->option_text("project|pipeline|model|workflow");
  }

  void add_run() {
    CLI::App& app = add(app_, "run", run, "Bring tables up to date", "tidegate run shop --full --table orders");
    CLI::Option* name = add_name(app, " (default: all)");
    CLI::Option* full =
        app.add_flag("--full", arguments_.full, "Ignore bookmarks and load every row again; needs NAME or --all");
    app.add_flag("--all", arguments_.all, "Run every pipeline and model")->excludes(name);
    CLI::Option* tables = add_tables(app, "Only this table; may be repeated");
    CLI::Option* dry = app.add_flag("--dry-run", arguments_.dry_run, "Say what would be read, and write nothing");
    CLI::Option* follow =
        app.add_flag("--follow", arguments_.follow, "Keep reading changes until a signal comes")->excludes(dry);
    app.add_option("--interval", arguments_.interval, "How often --follow commits (default: 5s)")
        ->needs(follow)
        ->option_text("TIME");
    CLI::Option* session = app.add_option_function<std::string>(
                                  "--session", [this](const std::string& time) { arguments_.session = time; },
                                  "The session to run for (default: the last that has come due)")
                               ->excludes(follow)
                               ->type_name("TIME");
    CLI::Option* rerun =
        app.add_flag("--rerun", arguments_.rerun, "Start a workflow at its first step, even after a failure");
    CLI::Option* due = app.add_flag("--due", arguments_.due, "Run the scheduled sessions that are due, and exit");
    for (CLI::Option* other : {full, tables, follow, session, rerun}) due->excludes(other);
    add_partition_flags(app, {full, follow, due});
    app.add_option("--executor", arguments_.executor,
                   "Where tasks run; spark goes through spark-submit (default: local)")
        ->check(CLI::IsMember({"local", "spark"}))
        ->option_text("local|spark");
    add(app_, "task", task, "Run a task for Spark, which starts it", "tidegate run --executor spark").group("");
    add_threads(app);
  }

  void add_schedules() {
    CLI::App& past = add(app_, "backfill", backfill, "Run past sessions, in order",
                         "tidegate backfill daily --from 2026-04-01 --to 2026-04-07");
    add_name(past)->required();
    past.add_option("--from", arguments_.from, "The first date or time")->required()->type_name("DATE");
    past.add_option("--to", arguments_.to, "The last (default: the last session that has come due)")->type_name("DATE");
    past.add_flag("--rerun", arguments_.rerun, "Also run those that have completed before");
    past.add_flag("--dry-run", arguments_.dry_run, "List the sessions, and run none");
    add_threads(past);

    CLI::App& list =
        add(app_, "sessions", sessions, "List past sessions, newest first", "tidegate sessions daily --last 5");
    add_name(list)->required();
    add_last(list);
  }

  void add_serve() {
    add(app_, "worker", worker, "Run SQL for `serve`, which starts it", "tidegate serve").group("");
    CLI::App& keep = add(app_, "serve", serve, "Keep the schedules and serve the web page, until a signal comes",
                         "tidegate serve --port 8080");
    CLI::Option* port = keep.add_option_function<int>(
                                "--port", [this](int number) { arguments_.port = number; },
                                "The page's port; 0 for any (default: 9700, or any if that is taken)")
                            ->check(CLI::Range(0, 65535))
                            ->option_text("N");
    CLI::Option* host = keep.add_option("--host", arguments_.host,
                                        "Its address; any but loopback needs TIDEGATE_TOKEN (default: 127.0.0.1)")
                            ->option_text("ADDRESS");
    keep.add_option("--max-age", arguments_.max_age, "When what has no schedule is shown as stale (default: 26h)")
        ->type_name("TIME");
    CLI::Option* idle = keep.add_flag("--no-schedules", arguments_.no_schedules,
                                      "Only serve the page, as when another machine keeps them");
    keep.add_flag("--no-web", arguments_.no_web, "Only keep the schedules")->excludes(port, host, idle);
    keep.add_option("--jobs", arguments_.jobs, "Pipelines, models and workflows at once (default: 8)")
        ->check(CLI::Range(1, 128))
        ->option_text("N");
    add_threads(keep);
  }

  void add_last(CLI::App& app) {
    app.add_option("--last", arguments_.last, "How many (default: 10)")
        ->check(CLI::Range(1, 1'000'000))
        ->option_text("N");
  }

  void add_partition_flags(CLI::App& app, const std::vector<CLI::Option*>& excluded) {
    CLI::Option* keys =
        app.add_option("--partition", arguments_.partitions, "Only this partition of a model; may be repeated")
            ->allow_extra_args(false)
            ->delimiter(',')
            ->option_text("KEY");
    CLI::Option* errored =
        app.add_flag("--errored-partitions", arguments_.errored, "Only a model's partitions that have failed");
    for (CLI::Option* other : excluded) other->excludes(keys)->excludes(errored);
  }

  // Rill's spellings. There is no server here, so every project is local.
  void add_rill_options(CLI::App& app) {
    app.add_flag("--local", "Has no effect");
    app.add_option("--path", arguments_.project, "The same as --project")->type_name("DIR");
  }

  void add_models() {
    CLI::App& project = add(app_, "project", nullptr, "Rill's spellings of refresh and partitions",
                            "tidegate project refresh --model revenue --local");
    project.require_subcommand(1);
    for (CLI::App* parent : {&app_, &project}) {
      CLI::App& app = add(*parent, "refresh", refresh, "Run models, as in Rill",
                          "tidegate refresh --model revenue --errored-partitions");
      CLI::Option* models = app.add_option("--model", arguments_.models, "Only this model; may be repeated")
                                ->allow_extra_args(false)
                                ->delimiter(',')
                                ->option_text("M");
      app.add_flag("--all", "Every model, which is the default")->excludes(models);
      add_partition_flags(app, {app.add_flag("--full", arguments_.full, "Build them again from all partitions")});
      add_threads(app);
      add_rill_options(app);

      CLI::App& list =
          add(*parent, "partitions", partitions, "List a model's partitions", "tidegate partitions revenue --errored");
      list.add_option("MODEL,--model", arguments_.name, "A model, or the path of its file")->required()->type_name("");
      list.add_flag("--pending", arguments_.pending, "Only those that are new or modified");
      list.add_flag("--errored", arguments_.errored, "Only those that have failed");
      add_rill_options(list);
    }
  }

  void add_maintain() {
    CLI::App& app = add(app_, "maintain", maintain, "Compact tables and remove what is no longer needed, now",
                        "tidegate maintain shop");
    add_name(app, " (default: all)");
    add_tables(app, "Only this table; may be repeated");
    add_threads(app);
  }

  void add_reports() {
    CLI::App& status_app =
        add(app_, "status", status, "Show bookmarks and last results", "tidegate status shop --max-age 26h");
    add_name(status_app, " (default: all)");
    status_app
        .add_option("--max-age", arguments_.max_age, "Exit 3 if a table has had no successful run within this time")
        ->type_name("TIME");

    CLI::App& logs_app = add(app_, "logs", logs, "List past runs, newest first", "tidegate logs shop --last 5");
    add_name(logs_app)->required();
    add_last(logs_app);
  }

  void add_state() {
    CLI::App& state = add(app_, "state", nullptr, "Show or change bookmarks", "tidegate state show shop");
    state.require_subcommand(1);
    CLI::App& show = add(state, "show", state_show, "Show the bookmarks", "tidegate state show shop --output json");
    add_name(show)->required();
    add_tables(show, "Only this table; may be repeated");

    CLI::App& set = add(state, "set", state_set, "Make the next run read a table from a cursor value",
                        "tidegate state set shop --table orders 2026-04-01T00:00:00Z");
    add_name(set)->required();
    add_tables(set, "The table")->required();
    set.add_option("VALUE,--value", arguments_.value, "An id, a date or a time")->required()->type_name("");

    CLI::App& reset = add(state, "reset", state_reset, "Make the next run load tables afresh",
                          "tidegate state reset shop --table orders");
    add_name(reset)->required();
    CLI::Option* tables = add_tables(reset, "Only this table; may be repeated");
    reset
        .add_flag("--drop-slot", arguments_.drop_slot, "Also drop the replication slot, so that Postgres frees its WAL")
        ->excludes(tables);

    CLI::App& take = add(state, "import", state_import, "Go on from where DataSpoc Pipe or Meltano has stopped",
                         "tidegate state import shop state.json");
    add_name(take)->required();
    take.add_option("FILE", arguments_.file, "A Singer state")->required()->type_name("");
  }

  void add_query() {
    CLI::App& app = add(app_, "query", query, "Run SQL over the lake",
                        "tidegate query \"SELECT status, count(*) FROM shop.orders GROUP BY status\"");
    app.add_option("SQL", arguments_.sql, "DuckDB's SQL; a table is pipeline.table, or a model's name")
        ->required()
        ->type_name("");
    app.add_option_function<std::string>(
           "--as-of", [this](const std::string& time) { arguments_.as_of = time; },
           "Read tables as they were at this time, or this long ago")
        ->type_name("TIME");
    app.add_flag("--history", arguments_.history, "Show every version in append tables, not only the current rows");
    app.add_flag("--raw", arguments_.raw, "In CSV, do not guard text that a spreadsheet would run as a formula");
  }

  CLI::App app_{
      "Keeps Iceberg tables up to date from databases, Singer taps, files and APIs, reading only what changed.",
      "tidegate"};
  Arguments arguments_;
  Command command_ = nullptr;
};

int run_program(int count, char** words) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then an error like a full disk, and is reported.
  const Result<int> result = catching([&]() -> Result<int> {
    find_certificates();
    const int exit_status = TG_TRY(CommandLine().execute(count, words));
    TG_TRY(flush_output());
    return exit_status;
  });
  if (result) return *result;
  print_stderr(error_text(result.error()));
  if (result.error().kind == ErrorKind::interrupted) return exit_signal_base + interrupting_signal();
  return result.error().kind == ErrorKind::config ? exit_usage : exit_failed;
}

}  // namespace
}  // namespace tidegate::cli

int main(int argc, char** argv) { return tidegate::cli::run_program(argc, argv); }  // NOLINT(bugprone-exception-escape)
