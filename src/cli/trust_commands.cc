// The commands that choose how tables are loaded, and that check and verify them.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "advice/checklist.h"
#include "advice/quick_sync.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/session_console.h"
#include "sync/verify.h"

namespace tidegate::cli {
namespace {

std::string choice_text(const Choice& choice) {
  return fmt::format("{}: {}\n  why: {}\n  cannot catch: {}\n", printable(choice.table.text()),
                     printable(choice.describe()), printable(choice.reason), printable(choice.misses));
}

Json json_of(const std::vector<Choice>& choices) {
  Json list = Json::array();
  for (const Choice& choice : choices) list.push_back(choice.to_json());
  return list;
}

SyncRequest request_of(const Arguments& arguments) {
  return {.url = arguments.url,
          .lake = arguments.lake,
          .tables = arguments.tables,
          .may_make_slot = arguments.log,
          .full = arguments.full,
          .dry_run = arguments.dry_run,
          .threads = threads_of(arguments)};
}

std::string details_of(const TableVerdict& verdict) {
  std::string text;
  const Findings& findings = verdict.findings;
  for (const auto& [word, group] :
       {std::pair{"missing", &findings.missing}, {"extra", &findings.extra}, {"different", &findings.different}}) {
    for (const Findings::Sample& sample : group->samples)
      text += printable(fmt::format("    {:<9}  {}{}", word, sample.key,
                                    sample.columns.empty() ? "" : ": " + join(sample.columns, ", "))) +
              "\n";
    if (const int64_t more = group->rows - std::ssize(group->samples); more > 0)
      text += fmt::format("    {:<9}  and {} more\n", word, thousands(more));
  }
  Names columns;
  for (const auto& [name, rows] : findings.columns) columns.push_back(fmt::format("{} ({})", name, thousands(rows)));
  if (findings.different.rows > std::ssize(findings.different.samples))
    text += printable(fmt::format("    columns    {}{}", join(columns, ", "),
                                  findings.different.rows > 1000 ? ", in the first 1,000" : "")) +
            "\n";
  for (const std::string& note : verdict.notes) text += "    note       " + printable(note) + "\n";
  return text;
}

std::string verify_report(const std::string& pipeline, const std::vector<TableVerdict>& verdicts, Format format) {
  Json tables = Json::array();
  for (const TableVerdict& verdict : verdicts) tables.push_back(verdict.to_json());
  if (format == Format::json)
    return pretty_json({{"pipelines", Json::array({{{"pipeline", pipeline}, {"tables", tables}}})}});
  if (format == Format::csv)
    return csv_of(tables,
                  {"name", "status", "source_rows", "lake_rows", "missing", "extra", "different", "pending", "error"});
  std::vector<Names> rows;
  for (const TableVerdict& verdict : verdicts) {
    const int64_t pending = verdict.findings.pending;
    rows.push_back({verdict.name, verdict.error ? "-" : counted(verdict.rows_read, "row"),
                    verdict.error ? "failed"
                                  : fmt::format("{}{}{}", verdict.is_repaired ? "repaired " : "", verdict.summary(),
                                                pending > 0 ? fmt::format(" ({} pending)", thousands(pending)) : "")});
  }
  const std::string lines = align(rows, "  ");
  std::string text = fmt::format("Pipeline: {}\n", printable(pipeline));
  for (size_t i = 0; const std::string_view line : split(lines, '\n')) {
    if (i < verdicts.size()) text += fmt::format("{}\n{}", line, details_of(verdicts[i++]));
  }
  return text;
}

std::string check_report(const Checked& checked, Format format) {
  Json list = Json::array();
  std::string text;
  for (const Finding& finding : checked.findings) {
    const char* severity = finding.is_problem ? "problem" : "note";
    list.push_back({{"severity", severity},
                    {"subject", finding.subject},
                    {"check", finding.check},
                    {"message", finding.message},
                    {"fix", finding.fix}});
    text += fmt::format("{}: {}\n", paint(severity, finding.is_problem ? Colour::red : Colour::yellow, STDOUT_FILENO),
                        printable(finding.subject + ": " + finding.message));
    if (!finding.fix.empty()) text += fmt::format("  fix: {}\n", printable(finding.fix));
  }
  if (format == Format::json) return pretty_json({{"checked", checked.subjects}, {"findings", list}});
  if (format == Format::csv) return csv_of(list, {"severity", "subject", "check", "message", "fix"});
  const auto problems = std::ranges::count_if(checked.findings, &Finding::is_problem);
  return text + fmt::format("{}: {}, {}\n", listing("Checked", checked.subjects),
                            problems == 0 ? "no problem" : counted(problems, "problem"),
                            counted(std::ssize(checked.findings) - problems, "note"));
}

}  // namespace

Result<int> sync(const Arguments& arguments) {
  start_running();
  SyncRequest request = request_of(arguments);
  if (request.lake.empty()) return usage("LAKE is empty", "name a folder or a bucket");
  SessionConsole console(arguments.format, arguments.dry_run);
  request.on_choice = [&](const Choice& choice) { console.print(choice_text(choice)); };
  const Synced synced = TG_TRY(sync_database(request, console.tables()));
  console.ran(synced.run);
  return console.finish({{"choices", json_of(synced.choices)}});
}

Result<int> init(const Arguments& arguments) {
  SyncRequest request = request_of(arguments);
  request.may_make_slot = true;  // Only a run would make it.
  const Initialised made = TG_TRY(init_project(request, arguments.project));
  const Json choices = json_of(made.choices);
  if (arguments.format == Format::json)
    TG_TRY(print(pretty_json(
        {{"pipeline", made.pipeline}, {"files", made.written}, {"variables", made.variables}, {"choices", choices}})));
  if (arguments.format == Format::csv)
    TG_TRY(print(csv_of(choices, {"table", "replication_method", "replication_key", "reason", "cannot_catch"})));
  if (arguments.format != Format::table) return exit_done;
  for (const Choice& choice : made.choices) TG_TRY(print(choice_text(choice)));
  const std::string elsewhere = arguments.project == "." ? "" : " --project " + shell_word(arguments.project);
  TG_TRY(print(
      fmt::format("\nWrote {}\nNext: {}tidegate check{} && tidegate run{}\n", printable(join(made.written, ", ")),
                  made.variables.empty()
                      ? ""
                      : fmt::format("set {} in the environment or in .env, and then ", join(made.variables, " and ")),
                  elsewhere, elsewhere)));
  return exit_done;
}

Result<int> check(const Arguments& arguments) {
  catch_interrupts();
  const Checked checked = TG_TRY(check_project(TG_TRY(Project::open(arguments.project)), arguments.name));
  TG_TRY(print(check_report(checked, arguments.format)));
  return std::ranges::any_of(checked.findings, &Finding::is_problem) ? exit_problem : exit_done;
}

Result<int> verify(const Arguments& arguments) {
  const Pipeline pipeline = TG_TRY(one_pipeline(TG_TRY(Project::open(arguments.project)), arguments.name));
  start_running();
  std::vector<TableVerdict> verdicts;
  {
    Progress progress;
    Beacon beacon(progress, this_host());
    if (Beacon::is_watched()) beacon.begin(pipeline.lake.bucket, pipeline.name);  // Else it has no need to write.
    verdicts = TG_TRY(
        verify_pipeline(pipeline, {arguments.tables, arguments.keys, arguments.repair, threads_of(arguments)}, beacon));
  }
  TG_TRY(print(verify_report(pipeline.name, verdicts, arguments.format)));
  if (std::ranges::any_of(verdicts, [](const TableVerdict& verdict) { return verdict.error.has_value(); })) {
    TG_TRY(check_interrupt());
    const auto is_wrong = [](const TableVerdict& verdict) {
      return verdict.error && verdict.error->kind == ErrorKind::config;
    };
    return std::ranges::all_of(verdicts, is_wrong) ? exit_usage : exit_failed;
  }
  if (std::ranges::none_of(verdicts, &TableVerdict::differs)) return exit_done;
  print_stderr(fmt::format("`tidegate verify {} --repair` commits just those rows\n", shell_word(pipeline.name)));
  return exit_problem;
}

Result<int> schema(const Arguments& arguments) {
  TG_TRY(print(file_schemas().at(arguments.value)));
  return exit_done;
}

}  // namespace tidegate::cli
