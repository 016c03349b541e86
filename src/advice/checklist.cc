#include "advice/checklist.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/interrupt.h"
#include "base/secrets.h"
#include "models/inputs.h"
#include "project/workflow.h"
#include "schedule/workflow_check.h"
#include "sources/files/folder.h"
#include "sql/sql_text.h"
#include "sync/query.h"
#include "sync/target.h"

namespace tidegate {
namespace {

namespace fs = std::filesystem;

// False if that cannot be told without writing.
Result<bool> check_writable(const Target& target) {
  TG_TRY(target.check_catalog());
  if (const std::optional<std::string> local = target.store().local_path(target.pipeline().prefix)) {
    fs::path folder = *local;
    for (std::error_code error; !fs::exists(folder, error) && folder != folder.parent_path();)
      folder = folder.parent_path();
    if (std::error_code error; fs::is_directory(folder, error) && ::access(folder.c_str(), W_OK | X_OK) == 0)
      return true;
    return fail(fmt::format("{} is not a folder that this user may write to", printable(folder.string())),
                "change its rights, or set another `target: {bucket: ...}`");
  }
  // A run's own test is a put that is refused once its object is there.
  const Names own = TG_TRY(target.store().list(".tidegate"));
  if (!std::ranges::contains(own, "write-check") || target.pipeline().lake.catalog) return false;
  return target.check_bucket().transform([] { return true; });
}

class Checklist {
 public:
  explicit Checklist(const Project& project) : project_(project) {}

  Result<void> check(const std::string& name, const Result<Pipeline>& pipeline) {
    checked.subjects.push_back(name);
    if (!note(name, "settings",
              pipeline.and_then([](const Pipeline& one) { return one.source.transform([](const SourceSpec&) {}); })))
      return {};
    check_home(*pipeline);
    if (pipeline->reader == Reader::files)
      note(name, "connection", Folder::open(*pipeline->source, {}).transform([](const Folder&) {}));
    if (pipeline->reader == Reader::database) note(name, "connection", check_database(*pipeline, checked.findings));
    if (pipeline->reader == Reader::tap || pipeline->reader == Reader::api)
      checked.findings.push_back(
          {false, name, "connection", "its source was not tried", fmt::format("tidegate run {}", name)});
    return check_interrupt();
  }

  void check(const ModelEntry& entry) {
    const std::string& name = checked.subjects.emplace_back(entry.name());
    if (!note(name, "settings", entry.model.and_then([&](const Model&) { return project_.check_collisions(entry); })))
      return;
    check_home(entry.home);
    if (note(name, "model", in_running_order(project_, {&entry}).transform([](auto&&) {}))) check_sql(*entry.model);
  }

  void check(const Project::WorkflowEntry& entry) {
    checked.subjects.push_back(entry.name);
    note(entry.name, "workflow", entry.workflow.and_then([&](const auto& workflow) {
      for (const std::string& warning : workflow->warnings)
        checked.findings.push_back({false, entry.name, "settings", warning, "remove it"});
      return project_.check_collisions(entry).and_then([&] { return check_workflow(project_, *workflow); });
    }));
  }

  Checked checked;

 private:
  bool note(const std::string& subject, const char* check, const Result<void>& result) {
    if (!result) checked.findings.push_back(Finding::of(subject, check, result.error()));
    return result.has_value();
  }

  void check_home(const Pipeline& home) {
    for (const std::string& warning : home.warnings)
      checked.findings.push_back({false, home.name, "settings", warning, "remove it"});
    const Result<bool> writable = Target::open(home).and_then(check_writable);
    if (!writable) checked.findings.push_back(Finding::of(home.name, "target", writable.error()));
    if (writable == false)
      checked.findings.push_back({false, home.name, "target",
                                  "its bucket can be read; only a run can tell whether it can be written",
                                  "tidegate run " + home.name});
  }

  // DuckDB binds it and runs nothing. SQL that needs a partition, a hook or an earlier statement cannot be bound
  // without running those.
  void check_sql(const Model& model) {
    const Result<Template::Rendered> sql = model.sql.render_sql({});
    if (!sql && model.is_partitioned()) return;
    if (!note(model.name(), "model", sql.transform([](auto&&) {})) || !model.pre_exec.is_empty() ||
        sql->text.contains("://") || split_statements(sql->text).size() > 1)
      return;
    const Result<QueryResult> bound = query_project(project_, "DESCRIBE " + sql->text, {});
    if (bound) return;
    Finding& finding = checked.findings.emplace_back(Finding::of(model.name(), "model", bound.error()));
    finding.is_problem = bound.error().kind == ErrorKind::config;
    finding.message = fmt::format("{}: its SQL {}: {}", model.sql.origin().file,
                                  finding.is_problem ? "is wrong" : "cannot be tried yet",
                                  without_secrets(finding.message, model.secrets));
    if (finding.fix.empty()) finding.fix = "mend the SQL";
  }

  const Project& project_;
};

}  // namespace

Result<Checked> check_project(const Project& project, const std::string& name) {
  Checklist list(project);
  const auto is_meant = [&](const std::string& own, const std::string& file) {
    return name.empty() || own == name || project.names_file(name, file);
  };
  for (const Project::Entry& entry : project.entries()) {
    if (!is_meant(entry.name, entry.path)) continue;
    TG_TRY(list.check(entry.name, entry.pipeline.and_then([&](const Pipeline& one) {
      return project.check_collisions(entry).transform([&] { return one; });
    })));
  }
  for (const ModelEntry& entry : project.models()) {
    if (is_meant(entry.name(), entry.files.yaml) || is_meant(entry.name(), entry.files.sql)) list.check(entry);
  }
  for (const Project::WorkflowEntry& entry : project.workflows()) {
    if (is_meant(entry.name, entry.path)) list.check(entry);
  }
  // It may be a file outside the project.
  for (const Pipeline& other :
       list.checked.subjects.empty() ? TG_TRY(project.select(name)).pipelines : std::vector<Pipeline>())
    TG_TRY(list.check(other.name, other));
  return std::move(list.checked);
}

}  // namespace tidegate
