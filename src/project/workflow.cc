#include "project/workflow.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "project/text_file.h"

namespace tidegate {
namespace {

using Operator = Step::Operator;

constexpr int most_levels = 50;
constexpr int most_at_once = 16;

struct OperatorForm {
  Operator kind;
  Names params;
};

const std::map<std::string, OperatorForm>& operators() {
  static const std::map<std::string, OperatorForm> forms{
      {"run>", {Operator::run, {"full", "tables"}}},
      {"td_load>", {Operator::run, {"full", "tables", "database", "table"}}},
      {"sql>", {Operator::sql, {"store_last_results"}}},
      {"sh>", {Operator::sh, {}}},
      {"echo>", {Operator::echo, {}}},
      {"for_each>", {Operator::for_each, {"_do", "_parallel"}}},
      {"if>", {Operator::branch, {"_do", "_else_do"}}},
      {"require>", {Operator::require, {"session_time", "rerun_on", "ignore_failure"}}},
      {"wait>", {Operator::wait, {"sql", "file", "timeout", "interval"}}}};
  return forms;
}

std::unexpected<Error> no_such_operator(const Setting& setting, const std::string& name) {
  static const std::vector<std::pair<Names, const char*>> counterparts{
      {{"td>", "td_run>", "pg>", "mysql>", "bq>", "redshift>", "snow>", "athena>"},
       "the nearest is `sql>`; to keep a query's result, write a model and use `run>`"},
      {{"td_ddl>", "bq_ddl>", "td_partial_delete>"}, "remove it: `run>` makes its tables, and replaces their rows"},
      {{"td_wait>", "td_wait_table>"}, "the nearest is `wait>` with `sql`"},
      {{"s3_wait>", "gcs_wait>"}, "the nearest is `wait>` with `file`"},
      {{"td_for_each>"}, "the nearest is `sql>` with store_last_results, and then `for_each>` over a list of it"},
      {{"td_table_export>", "td_result_export>", "bq_extract>", "redshift_unload>"}, "the nearest is `sql>` with COPY"},
      {{"embulk>", "bq_load>", "redshift_load>"}, "the nearest is `run>` with a pipeline"},
      {{"loop>", "for_range>"}, "the nearest is `for_each>` with a list"},
      {{"call>", "http_call>"}, "the nearest is `require>`"},
      {{"py>", "rb>"}, "the nearest is `sh>`, as in `sh>: python task.py`"},
      {{"mail>", "http>", "slack>"}, "the nearest is `sh>`; a failure can also call the schedule's `webhook`"},
      {{"fail>"}, "the nearest is `sh>: exit 1`"},
      {{"param_get>", "param_set>"}, "the nearest is `sql>` with store_last_results"}};
  Names known;
  for (const auto& [word, form] : operators()) known.push_back(word);
  std::string hint = suggest(name, known, listing("the nearest is `sh>`, which runs any program; there are", known));
  for (const auto& [names, advice] : counterparts) {
    if (std::ranges::contains(names, name)) hint = advice;
  }
  return setting.wrong(fmt::format("there is no operator {}", printable(name)), hint);
}

Result<int> parse_parallel(const Setting& setting) {
  if (!setting.is_section()) return TG_TRY(setting.flag()) ? most_at_once : 1;
  const Section keys = TG_TRY(setting.section({"limit"}));
  return keys.find("limit") != nullptr ? static_cast<int>(TG_TRY(keys.find("limit")->count(1, 256))) : most_at_once;
}

Result<Step::Retry> parse_retry(const Setting& setting) {
  if (!setting.is_section()) return Step::Retry{TG_TRY(setting.count(0, 1000))};
  const Section keys = TG_TRY(setting.section({"limit", "interval", "interval_type"}));
  if (keys.find("limit") == nullptr) return setting.wrong("_retry has no limit", "add one, as in `limit: 3`");
  Step::Retry retry{TG_TRY(keys.find("limit")->count(0, 1000))};
  if (const Setting* interval = keys.find("interval")) retry.interval = TG_TRY(parse_length(*interval));
  if (const Setting* type = keys.find("interval_type"))
    retry.doubles = TG_TRY(type->choice({"constant", "exponential"})) == "exponential";
  return retry;
}

class StepParser {
 public:
  explicit StepParser(Workflow& workflow) : workflow_(workflow) {}

  // `others` are the keys that someone else reads.
  Result<Step> parse(const Setting& setting, std::string name, int level, const Names& others = {}) {
    if (level > most_levels || ++count_ > most_workflow_steps)
      return setting.wrong("there are more than 10,000 steps, or more than 50 levels",
                           "check that no anchor refers to itself");
    const Section keys = TG_TRY(setting.section());
    Step step{.name = std::move(name), .params = keys};
    Names known = TG_TRY(parse_operator(keys, step));
    known.insert(known.end(), {"_export", "_retry", "_error"});
    known.insert(known.end(), others.begin(), others.end());
    for (const Setting& member : keys.members()) {
      if (!member.key().starts_with('+')) {
        TG_TRY(check_key(member, known));
      } else if (step.kind == Operator::group) {
        step.steps.push_back(TG_TRY(parse(member, member.key(), level + 1)));
      } else {
        return member.wrong("a step has either an operator or steps of its own", "move the operator into a +step");
      }
    }
    if (const Setting* parallel = keys.find("_parallel")) step.at_once = TG_TRY(parse_parallel(*parallel));
    if (const Setting* retry = keys.find("_retry")) step.retry = TG_TRY(parse_retry(*retry));
    step.exports = TG_TRY(keys.section("_export")).members();
    for (const Setting& value : step.exports) {
      if (Variables::uses_session("${" + value.key() + "}"))
        return value.wrong(quote(value.key()) + " is reserved for sessions", "give your variable another name");
      TG_TRY(check_expressions(value, 0));
    }
    for (const auto& [key, into] :
         {std::pair{"_do", &step.steps}, {"_else_do", &step.otherwise}, {"_error", &step.on_error}}) {
      if (const Setting* inner = keys.find(key))
        into->push_back(TG_TRY(parse(*inner, into == &step.steps ? "" : std::string("^") + (key + 1), level + 1)));
    }
    if (step.command) TG_TRY(check_operands(step));
    return step;
  }

 private:
  // Gives the keys that go with it.
  Result<Names> parse_operator(const Section& keys, Step& step) {
    for (const Setting& member : keys.members()) {
      if (!member.key().ends_with('>')) continue;
      if (!operators().contains(member.key())) return no_such_operator(member, member.key());
      if (step.command) return member.wrong("a step has only one operator", "give each a +step of its own");
      step.command = member;
      step.kind = operators().at(member.key()).kind;
    }
    if (!step.command) return Names{"_parallel"};
    Names known = operators().at(step.command->key()).params;
    known.push_back(step.command->key());
    return known;
  }

  static Result<void> check_key(const Setting& member, const Names& known) {
    static const std::map<std::string, const char*> lacking{
        {"", "put the steps here, or in a workflow of their own that `require>` names"},
        {"_background", "put the steps in a group that has `_parallel: true`"},
        {"_check", "add a +step after this one"},
        {"_type", "write the operator as a key, as in `sh>: command`"},
        {"sla", "watch it with `tidegate status --max-age`"}};
    if (!lacking.contains(member.key())) return member.check_key(known);
    return member.wrong(fmt::format("`{}` is not supported", member.key().empty() ? "!include" : member.key()),
                        lacking.at(member.key()));
  }

  Result<void> check_expressions(const Setting& setting, int level) {
    if (level > most_levels || ++values_ > 100 * most_workflow_steps)
      return setting.wrong("this has more than a million values, or more than 50 levels",
                           "check that no anchor refers to itself");
    if (setting.is_empty()) return {};
    if (!setting.is_section() && !setting.is_list())
      return within(setting.origin(), Variables::check(TG_TRY(setting.written())));
    const std::vector<Setting> parts =
        setting.is_list() ? TG_TRY(setting.items()) : TG_TRY(setting.section()).members();
    for (const Setting& part : parts) TG_TRY(check_expressions(part, level + 1));
    return {};
  }

  static Result<void> check_literal(const Setting& param) {
    const std::string& key = param.key();
    if (param.is_empty() || param.written().value_or("${").contains("${")) return {};
    if (key == "wait>" || key == "timeout" || key == "interval") std::ignore = TG_TRY(parse_length(param));
    if (key == "full" || key == "store_last_results" || key == "ignore_failure") std::ignore = TG_TRY(param.flag());
    if (key == "rerun_on") TG_TRY(param.choice({"none", "failed", "all"}));
    if (key == "if>") TG_TRY(param.choice({"true", "false"}));
    if (key == "session_time")
      std::ignore = TG_TRY(within(param.origin(), parse_session_time(TG_TRY(param.text()), "UTC")));
    return {};
  }

  Result<void> check_operands(Step& step) {
    const Setting& command = *step.command;
    if (step.kind == Operator::wait && command.is_section()) {
      std::vector<Setting> all = TG_TRY(command.section(operators().at("wait>").params)).members();
      all.insert(all.end(), step.params.members().begin(), step.params.members().end());
      step.params = Section(std::move(all));
    }
    const Section& params = step.params;
    if (step.kind == Operator::wait) {
      const bool sleeps = !command.is_section() && !command.is_empty();
      if (std::ranges::count(std::array{sleeps, params.find("sql") != nullptr, params.find("file") != nullptr}, true) !=
          1)
        return command.wrong("wait> takes one of a length of time, `sql` and `file`",
                             "write it as `wait>: {file: ready.txt, timeout: 2h}`");
    } else if (step.kind == Operator::for_each) {
      if (TG_TRY(command.section()).members().empty())
        return command.wrong("for_each> has no list", "write it as `for_each>: {region: [eu, us]}`");
    } else if (step.kind != Operator::echo || !command.is_empty()) {
      TG_TRY(command.written());
    }
    if ((step.kind == Operator::for_each || step.kind == Operator::branch) && step.steps.empty() &&
        step.otherwise.empty())
      return command.wrong(command.key() + " has no `_do`", "add one beside it, with an operator or +steps");
    for (const Setting& param : params.members()) {
      // SQL has other uses for a dollar sign.
      if (!param.key().starts_with('_') && !param.key().starts_with("sql") &&
          (param.key() != "wait>" || !param.is_section()))
        TG_TRY(check_expressions(param, 0));
      TG_TRY(check_literal(param));
      if (param.key() == "database" || param.key() == "table")
        workflow_.warnings.push_back(fmt::format("{}: `{}` has no effect: the pipeline says where its tables land",
                                                 param.origin(), param.key()));
    }
    return {};
  }

  Workflow& workflow_;
  int count_ = 0;
  int values_ = 0;
};

}  // namespace

Result<std::shared_ptr<const Workflow>> read_workflow(const std::string& path, const FileContext& project) {
  const std::string shown = "workflows/" + printable(std::filesystem::path(path).filename().string());
  Workflow workflow;
  workflow.name = std::filesystem::path(path).stem();
  if (!is_utf8(workflow.name))
    return fail(ErrorKind::config, shown + " has a name that is not UTF-8", "rename the file");
  const std::string text = TG_TRY(read_text_file(path, shown));
  const Setting file = TG_TRY(Setting::parse(text, shown, project.variables));
  const Section keys = TG_TRY(file.section());

  Timing timing = project.timing;
  timing.uses_session = true;
  if (std::string zone = TG_TRY(keys.timezone()); !zone.empty()) timing.zone = std::move(zone);
  TG_TRY(parse_workflow_schedule(keys.find("schedule"), timing));
  workflow.timing = std::make_shared<Timing>(std::move(timing));

  workflow.root =
      TG_TRY(StepParser(workflow).parse(file, "+" + workflow.name, 0, {"timezone", "time_zone", "schedule"}));
  if (!workflow.root.command && workflow.root.steps.empty())
    return file.wrong("the workflow has no step", "add one, as in `+ingest: {run>: shop}`");
  return std::make_shared<const Workflow>(std::move(workflow));
}

}  // namespace tidegate
