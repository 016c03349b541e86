#include "schedule/operators.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/decimal.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/value_text.h"
#include "project/text_file.h"
#include "schedule/shell_script.h"
#include "sources/files/glob.h"
#include "sync/query.h"

namespace tidegate {
namespace {

namespace fs = std::filesystem;
using Values = Variables::Values;

constexpr size_t longest_line = size_t{1} << 20;
constexpr size_t most_stored_bytes = size_t{1} << 20;

struct Answer {
  int64_t rows = 0;
  Batch first;  // Null if there are none.
};

class Operators {
 public:
  explicit Operators(const OperatorCall& call)
      : call_(call), project_(call.runner.project()), command_(call.step.command->under(call.variables)) {
    std::vector<Setting> params;
    params.reserve(call.step.params.members().size());
    for (const Setting& param : call.step.params.members()) params.push_back(param.under(call.variables));
    params_ = Section(std::move(params));
  }

  Result<void> echo() const {
    call_.print((command_.is_empty() ? "" : TG_TRY(command_.text())) + "\n");
    return {};
  }

  Result<void> run() const {
    Asked asked = call_.runner.usual();
    asked.pipeline.full = asked.model.full = TG_TRY(params_.flag("full"));
    if (const Setting* tables = params_.find("tables")) asked.pipeline.tables = TG_TRY(tables->names());
    asked.on_run = [&](const RunRecord& run) {
      for (const TableRecord& table : run.tables) {
        for (const std::string& warning : table.warnings) call_.note(fmt::format("{}: {}", table.name, warning));
        if (!table.error)
          call_.note(
              fmt::format("{}: {} in {}", table.name, counted(table.rows(), "row"), format_duration(table.duration)));
      }
    };
    return call_.runner.run_step(TG_TRY(command_.text()), call_.variables, asked);
  }

  Result<void> require() const {
    Micros time = call_.variables.session()->time;
    if (const Setting* other = params_.find("session_time"))
      time =
          TG_TRY(within(other->origin(), parse_session_time(TG_TRY(other->text()), call_.variables.session()->zone())));
    const Setting* rerun = params_.find("rerun_on");
    const std::string word = rerun != nullptr ? TG_TRY(rerun->choice({"none", "failed", "all"})) : "none";
    const Names reruns_on = word == "all" ? Names{"failure", "success"} : word == "failed" ? Names{"failure"} : Names();
    Result<void> done = call_.runner.require(TG_TRY(command_.text()), time, reruns_on, call_.waiting);
    if (done || done.error().kind == ErrorKind::interrupted || !TG_TRY(params_.flag("ignore_failure"))) return done;
    call_.say(done.error().message + "; `ignore_failure` lets that pass");
    return {};
  }

  Result<Values> sql() const {
    const Answer answer = TG_TRY(ask(command_));
    call_.say(counted(answer.rows, "row"));
    if (!TG_TRY(params_.flag("store_last_results"))) return Values();
    Values values{{"sql.last_results", ""}};  // Which takes the place of all earlier ones.
    size_t bytes = 0;
    for (int i = 0; answer.first && i < answer.first->num_columns(); ++i) {
      const arrow::Array& column = *answer.first->column(i);
      bytes +=
          (values["sql.last_results." + answer.first->column_name(i)] = column.IsNull(0) ? "" : value_text(column, 0))
              .size();
    }
    if (bytes > most_stored_bytes)
      return fail("its first row is larger than 1 MiB", "select only what the next steps need");
    return values;
  }

  Result<void> sh() const {
    ShellScript script =
        TG_TRY(within(command_.origin(), ShellScript::make(TG_TRY(command_.written()), call_.variables)));
    for (const std::string& name : Session::variable_names())
      script.variables.push_back(name + "=" + TG_TRY(call_.variables.session()->variable(name)).value_or(""));
    for (const auto& [name, value] : call_.variables.given()) {
      if (!name.contains('.') && !name.contains('=') && !value.contains('\0'))
        script.variables.push_back(fmt::format("{}={}", name, value));
    }
    const std::unique_ptr<Process> shell = TG_TRY(Process::start(
        {"/bin/sh", "-c", script.text}, project_.folder(), {.variables = script.variables, .joins_errors = true}));
    std::string output;
    while (!shell->ending()) {
      TG_TRY(check_interrupt());
      TG_TRY(within("/bin/sh", shell->read(output, one_second / 10), "a value or a command may have at most 128 kB"));
      const size_t whole = output.size() > longest_line ? output.size() : output.rfind('\n') + 1;
      if (whole > 0) call_.print(std::string_view(output).substr(0, whole));
      output.erase(0, whole);
    }
    if (!output.empty()) call_.print(output + "\n");
    const auto [status, signal] = *shell->ending();
    if (status == 0 && signal == 0) return {};
    // Whoever stops a whole service may reach the command before us.
    if (signal == SIGTERM || status == 128 + SIGTERM) TG_TRY(pause_for(one_second / 2));
    return fail(signal != 0 ? fmt::format("the command was killed by signal {}", signal)
                            : fmt::format("the command exited with status {}", status));
  }

  Result<void> wait() const {
    Host& host = call_.runner.host();
    const Setting* sql = params_.find("sql");
    const Setting* file = params_.find("file");
    if (sql == nullptr && file == nullptr) return host.pause(TG_TRY(parse_length(command_)));
    const Micros timeout =
        params_.find("timeout") != nullptr ? TG_TRY(parse_length(*params_.find("timeout"))) : 6 * one_hour;
    const Micros interval =
        params_.find("interval") != nullptr ? TG_TRY(parse_length(*params_.find("interval"))) : 30 * one_second;
    const Micros start = steady_now();
    for (Micros pause = one_second / 4, looks = 0;; pause = std::min(2 * pause, one_day), ++looks) {
      // A table that has yet to be loaded, or a bucket that is down, may be there later.
      const Result<bool> holds = sql != nullptr ? condition_holds(*sql) : file_exists(*file);
      if (!holds && (holds.error().kind == ErrorKind::config || holds.error().kind == ErrorKind::interrupted))
        return std::unexpected(holds.error());
      if (holds.value_or(false)) return {};
      const std::string lack = !holds           ? holds.error().message
                               : sql != nullptr ? "its condition does not hold"
                                                : "there is no " + quote(TG_TRY(file->text()));
      const Micros left = timeout - (steady_now() - start);
      if (left <= 0)
        return fail(fmt::format("it timed out after {}: {}", format_duration(timeout), lack),
                    "run the session again, or raise `timeout`");
      if (looks == 0) call_.say(fmt::format("waiting up to {}: {}", format_duration(timeout), lack));
      TG_TRY(host.pause(std::min({pause, std::max(interval, one_second / 10), left})));
    }
  }

 private:
  Result<std::string> sql_of(const Setting& setting) const {
    std::string text = TG_TRY(setting.written());
    Template::Origin origin{setting.file(), setting.line() + (text.contains('\n') ? 1 : 0)};
    if (names_sql_file(text)) {
      origin = {TG_TRY(setting.text())};
      text = TG_TRY(read_text_file(sql_file_path(project_, origin.file), origin.file));
    }
    const Json constants{{"environment", call_.variables.find("TIDEGATE_ENVIRONMENT").value_or("prod")}};
    return TG_TRY(TG_TRY(Template::parse(text, origin, call_.variables, constants)).render_sql({})).text;
  }

  Result<Answer> ask(const Setting& setting) const {
    QueryResult result =
        TG_TRY(query_project(project_, TG_TRY(sql_of(setting)), {.timezone = call_.variables.session()->zone()}));
    for (const std::string& warning : result.warnings) call_.say(warning);
    Answer answer;
    while (const Batch rows = TG_TRY(result.rows.next())) {
      TG_TRY(check_interrupt());
      if (answer.rows == 0 && rows->num_rows() > 0) answer.first = rows;
      answer.rows += rows->num_rows();
    }
    return answer;
  }

  Result<bool> condition_holds(const Setting& sql) const {
    const Answer answer = TG_TRY(ask(sql));
    if (!answer.first || answer.first->column(0)->IsNull(0)) return false;
    const std::string value = value_text(*answer.first->column(0), 0);
    const std::optional<ExactNumber> number = ExactNumber::parse(value);
    return number ? !number->digits.empty() : value != "false";
  }

  Result<bool> file_exists(const Setting& file) const {
    std::string path = TG_TRY(file.text());
    if (path.starts_with("file://")) path.erase(0, 7);
    if (!path.contains("://")) path = (fs::path(project_.folder()) / path).lexically_normal();
    const size_t slash = path.rfind('/', path.find_first_of("*?[{"));
    const std::shared_ptr<Store> store = TG_TRY(within(file.origin(), open_store(path.substr(0, slash + 1))));
    const std::string name = path.substr(slash + 1);
    if (name.find_first_of("*?[{") == std::string::npos) return store->exists(name);
    const Result<Glob> glob = Glob::parse(name);
    if (!glob) return file.wrong("file " + glob.error().message, "write a path or a pattern, such as exports/*.csv");
    const Result<std::vector<Object>> found = store->find("", {glob->depth()});
    if (!found && found.error().kind == ErrorKind::not_found) return false;
    return std::ranges::any_of(TG_TRY(found), [&](const Object& object) { return glob->matches(object.path); });
  }

  const OperatorCall& call_;
  const Project& project_;
  Setting command_;
  Section params_;
};

}  // namespace

bool names_sql_file(std::string_view text) {
  return text.ends_with(".sql") && !text.substr(0, text.find("${")).contains(' ') && !text.contains('\n');
}

std::string sql_file_path(const Project& project, const std::string& name) {
  const fs::path beside = fs::path(project.folder()) / "workflows" / name;
  std::error_code error;
  return fs::exists(beside, error) ? beside : fs::path(project.folder()) / name;
}

void add_values(const std::string& name, const Json& value, Values& values) {
  values[name] = value.is_string() ? value.get<std::string>() : value.is_null() ? "" : compact_json(value);
  if (!value.is_object()) return;
  for (const auto& [key, member] : value.items()) add_values(fmt::format("{}.{}", name, key), member, values);
}

Result<Values> run_operator(const OperatorCall& call) {
  const Operators operators(call);
  switch (call.step.kind) {
    case Step::Operator::sql: return operators.sql();
    case Step::Operator::run: TG_TRY(operators.run()); break;
    case Step::Operator::sh: TG_TRY(operators.sh()); break;
    case Step::Operator::require: TG_TRY(operators.require()); break;
    case Step::Operator::wait: TG_TRY(operators.wait()); break;
    default: TG_TRY(operators.echo());
  }
  return Values();
}

}  // namespace tidegate
