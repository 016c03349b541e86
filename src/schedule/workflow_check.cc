#include "schedule/workflow_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "project/text_file.h"
#include "schedule/operators.h"

namespace tidegate {
namespace {

class Checker {
 public:
  explicit Checker(const Project& project) : project_(project) {}

  Result<void> check(const Workflow& workflow) {
    if (!checked_.insert(workflow.name).second) return {};
    chain_.push_back(workflow.name);
    TG_TRY(check(workflow.root));
    chain_.pop_back();
    return {};
  }

 private:
  Result<void> check(const Step& step) {
    for (const std::vector<Step>* steps : {&step.steps, &step.otherwise, &step.on_error}) {
      for (const Step& inner : *steps) TG_TRY(check(inner));
    }
    const Setting* named = step.kind == Step::Operator::wait ? step.params.find("sql")
                           : step.command                    ? &*step.command
                                                             : nullptr;
    const std::string text = named != nullptr ? named->written().value_or("") : "";
    if (named == nullptr || text.contains("${")) return {};
    if (step.kind == Step::Operator::run)
      return within(named->origin(), step_target(project_, text, nullptr)).transform([](const Runnable&) {});
    if (step.kind == Step::Operator::require) return check_required(*named, text);
    const bool reads_file =
        (step.kind == Step::Operator::sql || step.kind == Step::Operator::wait) && names_sql_file(text);
    if (std::error_code error; !reads_file || std::filesystem::exists(sql_file_path(project_, text), error)) return {};
    return named->wrong("there is no file " + quote(text),
                        "write its path from workflows/, or from the project's folder");
  }

  Result<void> check_required(const Setting& setting, const std::string& name) {
    const Runnable required = TG_TRY(within(setting.origin(), Runnable::find(project_, name)));
    if (std::ranges::contains(chain_, required.name))
      return setting.wrong(fmt::format("workflows require each other: {}, {}", join(chain_, ", "), required.name),
                           "break that circle");
    return required.workflow ? check(*required.workflow) : Result<void>();
  }

  const Project& project_;
  Names chain_;
  std::set<std::string> checked_;
};

// Which a workflow might give it.
bool lacks_variables(const Project& project, const std::string& path) {
  return std::ranges::any_of(
      Variables::names_in(read_text_file(path, path).value_or("")), [&](const std::string& name) {
        return !project.variables().find(name) && !std::ranges::contains(Session::variable_names(), name);
      });
}

void describe(const Step& step, const std::string& parent, SessionObserver& observer) {
  const std::string name = parent + step.name;
  if (step.command) {
    const std::string text = step.command->written().value_or("");
    observer.print(printable(fmt::format("  {}  {} {}", name, step.command->key(), text.substr(0, text.find('\n')))) +
                   "\n");
  }
  for (const std::vector<Step>* steps : {&step.steps, &step.otherwise, &step.on_error}) {
    for (const Step& inner : *steps) describe(inner, name, observer);
  }
}

}  // namespace

Result<void> check_workflow(const Project& project, const Workflow& workflow) {
  return Checker(project).check(workflow);
}

Result<void> describe_workflow(const Workflow& workflow, const Variables& variables, SessionObserver& observer) {
  observer.print(fmt::format("Workflow: {}\nSession: {}\n", printable(workflow.name),
                             TG_TRY(variables.expand("${session_time}"))));
  describe(workflow.root, "", observer);
  observer.print("Dry run: nothing was run\n");
  return {};
}

Result<Runnable> step_target(const Project& project, const std::string& name, const Variables* variables) {
  for (const Project::Entry& entry : project.entries()) {
    if (entry.pipeline || (entry.name != name && !project.names_file(name, entry.path))) continue;
    if (variables == nullptr && !lacks_variables(project, entry.path)) return std::unexpected(entry.pipeline.error());
    if (variables == nullptr) return Runnable{.name = entry.name};
    return Runnable::of(TG_TRY(project.read_pipeline(entry.path, *variables)));
  }
  Result<Runnable> found = Runnable::find(project, name);
  if (!found && (name.ends_with(".yml") || name.ends_with(".yaml")))
    found.error().hint = "name a pipeline; the manual's page on moving over shows how an Embulk config becomes one";
  if (!found || !found->workflow) return found;
  return fail(ErrorKind::config, quote(name) + " is a workflow", "use `require>` for that");
}

}  // namespace tidegate
