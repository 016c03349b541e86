#include "server/worker.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "base/csv.h"
#include "base/installation.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/value_text.h"
#include "models/ledger.h"
#include "models/model_run.h"
#include "schedule/host.h"
#include "sync/query.h"

// A worker prints a line of JSON, with its facts or its error, and then its text.
namespace tidegate::web {
namespace {

constexpr const char* work_variable = "TIDEGATE_WORK";  // On a command line, every user could read the SQL.
constexpr size_t most_answer_bytes = size_t{64} << 20;
constexpr int64_t most_memory_bytes = int64_t{2} << 30;
constexpr size_t longest_message = 4000;

std::string failure_line(const Error& error) {
  return compact_json({{"error", utf8_prefix(error.message, longest_message)},
                       {"hint", error.hint},
                       {"unavailable", error.kind == ErrorKind::unavailable}}) +
         "\n";
}

// DuckDB's own limit does not count single values, however large.
void end_if_swollen() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  if (resident * ::sysconf(_SC_PAGESIZE) < most_memory_bytes) return;
  std::fputs(
      failure_line({.message = "the query takes more than 2 GiB of memory", .hint = "run it with `tidegate query`"})
          .c_str(),
      stdout);
  std::fflush(stdout);
  ::_exit(0);
}

std::string json_row(const arrow::RecordBatch& batch, int64_t row) {
  Json cells = Json::array();
  for (const auto& column : batch.columns())
    cells.push_back(column->IsNull(row) ? Json() : Json(value_text(*column, row)));
  return compact_json(cells);
}

Result<Answer> run_query(const Project& project, const Question& question) {
  const std::shared_ptr<void> watch = this_host().every(one_second / 50, end_if_swollen);
  QueryResult result = TG_TRY(query_project(project, question.sql, {.is_confined = true}));
  const Schema schema = result.rows.schema();
  CsvLines csv;
  std::string text = question.as_csv ? csv.header(schema->field_names()) : "[";
  int64_t count = 0;
  bool is_truncated = false;
  const Result<void> read = result.rows.each([&](const arrow::RecordBatch& batch, int64_t row) -> Result<void> {
    const std::string line = question.as_csv ? csv.line(batch, row) : (count > 0 ? "," : "") + json_row(batch, row);
    is_truncated = count == question.limit || text.size() + line.size() > most_answer_bytes;
    if (is_truncated) return fail("that is enough");
    text += line;
    ++count;
    return {};
  });
  if (!is_truncated) TG_TRY(read);
  Json columns = Json::array();
  for (const auto& field : schema->fields()) {
    const arrow::Type::type type = field->type()->id();
    columns.push_back({{"name", field->name()}, {"numeric", arrow::is_numeric(type) || arrow::is_decimal(type)}});
  }
  if (!question.as_csv) text += "]";
  return Answer{
      std::move(text),
      {{"columns", columns}, {"row_count", count}, {"truncated", is_truncated}, {"warnings", result.warnings}}};
}

Result<Answer> run_listing(const Project& project, const std::string& name, int threads) {
  const Project::Selection chosen = TG_TRY(project.select(name));
  if (chosen.models.size() != 1) return fail(quote(name) + " is no longer a model", "load the page again");
  Names warnings;
  std::string text;
  for (const Partition& partition :
       TG_TRY(list_partitions(project, TG_TRY(chosen.models[0]->model), threads, warnings)))
    text += compact_json(encode_partition(partition)) + '\n';
  return Answer{std::move(text), {{"warnings", warnings}}};
}

Result<Answer> ask(const std::string& project, const Json& work, const Patience& patience) {
  const Micros deadline = steady_now() + patience.timeout;
  const std::unique_ptr<Process> worker =
      TG_TRY(Process::start({own_program(), "worker", "--project", project}, project,
                            {.variables = {fmt::format("{}={}", work_variable, compact_json(work))}}));
  std::string output;
  while (!worker->ending()) {
    if (interrupting_signal() != 0 || (patience.is_abandoned && patience.is_abandoned()))
      return fail(ErrorKind::interrupted, "it was stopped", "try again");
    if (steady_now() > deadline)
      return fail(ErrorKind::config, "it was stopped at its timeout of " + format_duration(patience.timeout),
                  "the command line has no such limit");
    TG_TRY(worker->read(output, one_second / 20));
  }
  if (const auto [status, signal] = *worker->ending(); status != 0 || signal != 0)
    return fail(
        fmt::format("its process ended with {} {}", signal != 0 ? "signal" : "status", signal != 0 ? signal : status),
        "try the same on the command line");
  const size_t end = output.find('\n');
  Json facts = TG_TRY(parse_json(std::string_view(output).substr(0, end)));
  if (facts.contains("error"))
    return fail(facts.at("unavailable") == true ? ErrorKind::unavailable : ErrorKind::config,
                facts.at("error").get<std::string>(), facts.at("hint").get<std::string>());
  output.erase(0, end + 1);
  return Answer{std::move(output), std::move(facts)};
}

}  // namespace

Result<Answer> ask_query(const std::string& project, const Question& question, const Patience& patience) {
  return ask(project, {{"sql", question.sql}, {"limit", question.limit}, {"csv", question.as_csv}}, patience);
}

Result<Partitions> ask_partitions(const std::string& project, const std::string& model, const Patience& patience,
                                  Names& warnings) {
  const Answer answer = TG_TRY(ask(project, {{"model", model}}, patience));
  warnings = answer.facts.at("warnings").get<Names>();
  Partitions partitions;
  for (const std::string_view line : split(answer.text, '\n')) {
    if (!line.empty()) partitions.push_back(decode_partition(TG_TRY(parse_json(line))));
  }
  return partitions;
}

std::string do_work(const std::string& project, int threads) {
  const Result<Answer> answer = catching([&]() -> Result<Answer> {
    const Json work =
        TG_TRY(within(work_variable, parse_json(environment(work_variable)), "only `serve` starts a worker"));
    const Project opened = TG_TRY(Project::open(project));
    if (work.contains("model")) return run_listing(opened, work.at("model").get<std::string>(), threads);
    return run_query(opened,
                     {work.at("sql").get<std::string>(), work.at("limit").get<int64_t>(), work.at("csv").get<bool>()});
  });
  return answer ? compact_json(answer->facts) + "\n" + answer->text : failure_line(answer.error());
}

}  // namespace tidegate::web
