// The commands that keep schedules, and run and show their sessions.
#include <fmt/format.h>

#include "base/cluster.h"
#include "base/interrupt.h"
#include "base/zone.h"
#include "cli/commands.h"
#include "cli/session_console.h"
#include "schedule/daemon.h"
#include "server/server.h"
#include "server/worker.h"

namespace tidegate::cli {
namespace {

// A date stands for all of that day.
Result<Span> range_of(const Arguments& arguments, const std::string& zone) {
  Span range{TG_TRY(within("--from", parse_session_time(arguments.from, zone))), latest_time / one_second * one_second};
  if (!arguments.to.empty()) {
    const Micros last = TG_TRY(within("--to", parse_session_time(arguments.to, zone)));
    range.to = arguments.to.size() == 10 ? instant_of(zone, (day_of(wall_clock(zone, last)) + 1) * one_day)
                                         : last + one_second;
  }
  if (range.to <= range.from) return usage("--to is before --from", "both ends are included, so they may be the same");
  return range;
}

}  // namespace

Result<int> run_due(const Arguments& arguments) {
  const Project project = TG_TRY(Project::open(arguments.project));
  std::vector<Result<Runnable>> chosen;
  if (!arguments.name.empty()) chosen.emplace_back(TG_TRY(Runnable::find(project, arguments.name)));
  if (arguments.name.empty()) chosen = Runnable::all(project);
  if (chosen.empty()) TG_TRY(project.select(""));

  start_running();
  SessionConsole console(arguments.format, arguments.dry_run);
  const std::unique_ptr<Cluster> cluster = cluster_of(arguments, [&](const std::string& line) { console.say(line); });
  const Runner runner(project, console, this_host(), threads_of(arguments), cluster.get());
  for (const Result<Runnable>& runnable : chosen) {
    const Result<void> done = check_interrupt().and_then([&] { return runnable; }).and_then([&](const Runnable& one) {
      console.begin(one);
      return within(printable(one.name), runner.run_due(one, arguments.dry_run));
    });
    // One with no schedule is looked at only so that a bucket forgets the schedule that it once had.
    if (!done && (!runnable || !runnable->timing->schedules.empty())) console.fail(done.error());
  }
  if (arguments.dry_run) console.say("Dry run: nothing was run");
  return console.finish();
}

Result<int> backfill(const Arguments& arguments) {
  const Project project = TG_TRY(Project::open(arguments.project));
  const Runnable runnable = TG_TRY(Runnable::find(project, arguments.name));
  const std::string& zone = runnable.timing->zone;
  const Span range = TG_TRY(range_of(arguments, zone));

  start_running();
  SessionConsole console(arguments.format, arguments.dry_run);
  console.begin(runnable);
  const Result<Runner::Backfill> done = Runner(project, console, this_host(), threads_of(arguments))
                                            .backfill(runnable, range, arguments.rerun, arguments.dry_run);
  if (!done) {
    console.fail(done.error());
    return console.finish();
  }
  Names left;
  for (const Micros time : done->sessions) left.push_back(format_zoned(time, zone));
  if (arguments.dry_run && arguments.format != Format::json) {
    TG_TRY(print(arguments.format == Format::csv ? "session_time\n" : ""));
    for (const std::string& time : left) TG_TRY(print(time + "\n"));
  }
  if (console.is_idle() && done->complete == 0 && left.empty())
    console.say("no session within that range has come due");
  if (done->complete > 0)
    console.say(fmt::format("{} had completed before; --rerun runs those again", counted(done->complete, "session")));
  if (arguments.dry_run) console.say(fmt::format("Dry run: {} would be run", counted(std::ssize(left), "session")));
  if (!arguments.dry_run && !left.empty())
    console.say(fmt::format("It stopped at {}, with {} left; the same command goes on from there", left[0],
                            counted(std::ssize(left), "session")));
  if (arguments.dry_run && arguments.format != Format::json) return exit_done;
  return console.finish({{"complete_before", done->complete}, {"left", left}});
}

Result<int> sessions(const Arguments& arguments) {
  const Project project = TG_TRY(Project::open(arguments.project));
  const Runnable runnable = TG_TRY(Runnable::find(project, arguments.name));
  const std::shared_ptr<Store> store = TG_TRY(open_store(runnable.bucket));
  std::vector<NamedSession> all;
  for (SessionRecord& record : TG_TRY(SessionLog(*store, runnable.name).newest(arguments.last)))
    all.push_back({runnable.name, runnable.timing->zone, std::move(record)});
  if (all.empty())
    print_stderr(fmt::format("{} {} has had no session yet\n", name_of(runnable.kind), printable(runnable.name)));
  TG_TRY(print(sessions_report(all, arguments.format)));
  return exit_done;
}

Result<int> serve(const Arguments& arguments) {
  start_running();
  expect_interrupt();
  const auto log = [](const std::string& line) {
    print_stderr(fmt::format("[{}] {}\n", format_instant(now() / one_second * one_second), printable(line)));
  };
  std::optional<web::Server> server;
  if (!arguments.no_web) {
    const Micros max_age = TG_TRY(max_age_of(arguments)).value_or(26 * one_hour);
    server = TG_TRY(web::Server::start({.project = arguments.project,
                                        .host = arguments.host,
                                        .port = arguments.port,
                                        .max_age = max_age,
                                        .jobs = static_cast<size_t>(arguments.jobs),
                                        .threads = threads_of(arguments),
                                        .on_line = log}));
    log("listening on http://" + server->address);
  }
  if (arguments.no_schedules) {
    while (interrupting_signal() == 0) std::ignore = pause_for(one_hour);
    return exit_done;
  }
  TG_TRY(keep_schedules({.project = arguments.project,
                         .jobs = static_cast<size_t>(arguments.jobs),
                         .threads = threads_of(arguments),
                         .on_line = log,
                         .on_error = [&](const Error& error) {
                           log("error: " + error.message);
                           if (!error.hint.empty()) log(" hint: " + error.hint);
                         }}));
  return exit_done;
}

Result<int> worker(const Arguments& arguments) {
  TG_TRY(print(web::do_work(arguments.project, threads_of(arguments))));
  return exit_done;
}

}  // namespace tidegate::cli
