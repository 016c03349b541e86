#include "schedule/daemon.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <set>

#include "base/installation.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/process.h"
#include "project/version.h"
#include "schedule/runnable.h"
#include "schedule/scheduler.h"
#include "schedule/webhook.h"
#include "schedule/workflow_check.h"

namespace tidegate {
namespace {

constexpr Micros shortest_retry = 2 * one_second;
constexpr Micros longest_retry = 5 * one_minute;
constexpr Micros scan_share = 400;  // Looking for edits takes at most that share of the time.
constexpr size_t longest_line = size_t{1} << 20;

struct Entry {
  std::shared_ptr<Store> store;
  std::shared_ptr<const Timing> timing;
  Micros read_at = now();  // Its schedules are as they are since then.
  Micros look_at = 0;      // When to ask the bucket next.
  Micros due_at = 0;       // As it said last.
  bool is_known = false;
  bool is_ready = false;
  Micros retry = 0;  // The pause after the last failure in a row.
  std::optional<Error> trouble;
};

struct Job {
  std::unique_ptr<Process> process;
  std::string output;
};

class Daemon {
 public:
  explicit Daemon(const DaemonOptions& options) : options_(options) {}

  Result<void> run() {
    version_ = version_of_project(options_.project);
    take(TG_TRY(Project::open(options_.project)));
    while (interrupting_signal() == 0) {
      if (steady_now() >= scan_at_) scan();
      TG_TRY(look());
      start_jobs();
      wait();
    }
    for (auto& [name, job] : jobs_) job.process->stop();
    while (!jobs_.empty()) relay(one_second / 20);
    return {};
  }

 private:
  void scan() {
    const Micros start = steady_now();
    const std::string version = version_of_project(options_.project);
    scan_at_ = start + std::clamp((steady_now() - start) * scan_share, one_second, 15 * one_second);
    // A workflow may lack a file that is not among those.
    const bool is_edited = std::exchange(version_, version) != version;
    if ((!is_edited && (wrong_workflows_.empty() || steady_now() < recheck_at_)) || interrupting_signal() != 0) return;
    const Result<Project> project = Project::open(options_.project);
    recheck_at_ = start + (steady_now() - start) * scan_share;
    if (!project && is_edited) {
      options_.on_error(project.error());
      alert(timing_, "the project", project.error());
    }
    const auto is_mended = [&](const std::shared_ptr<const Workflow>& workflow) {
      return check_workflow(*project, *workflow).has_value();
    };
    if (project && (is_edited || std::ranges::any_of(wrong_workflows_, is_mended))) take(*project);
  }

  Result<Entry> entry_for(const Project& project, const Runnable& runnable) {
    if (runnable.workflow) TG_TRY(check_workflow(project, *runnable.workflow));
    if (!stores_.contains(runnable.bucket)) stores_[runnable.bucket] = TG_TRY(open_store(runnable.bucket));
    return Entry{stores_.at(runnable.bucket), runnable.timing};
  }

  void take(const Project& project) {
    const std::map<std::string, Entry> before = std::exchange(entries_, {});
    const std::set<std::string> told = std::exchange(faults_, {});
    wrong_workflows_.clear();
    timing_ = project.timing();
    for (const Result<Runnable>& runnable : Runnable::all(project)) {
      // One that has lost its schedule is looked at once more, so that it does not catch up if it gets one again.
      if (runnable && runnable->timing->schedules.empty() && !before.contains(runnable->name)) continue;
      const Result<Entry> entry = runnable.and_then([&](const Runnable& one) { return entry_for(project, one); });
      if (entry) entries_[runnable->name] = *entry;
      if (const auto old = entry ? before.find(runnable->name) : before.end();
          old != before.end() && !old->second.is_known)
        entries_[runnable->name].read_at = old->second.read_at;
      if (!entry && runnable && runnable->workflow) wrong_workflows_.push_back(runnable->workflow);
      if (entry || !faults_.insert(entry.error().message).second || told.contains(entry.error().message)) continue;
      options_.on_error(entry.error());
      alert(runnable ? *runnable->timing : project.timing(), runnable ? runnable->name : "a file", entry.error());
    }
    const auto count =
        std::ranges::count_if(entries_, [](const auto& entry) { return !entry.second.timing->schedules.empty(); });
    options_.on_line(fmt::format("keeping {}", counted(count, "schedule")));
    is_new_ = true;
  }

  // Beside the schedules, which a silent webhook must not hold up.
  void alert(const Timing& timing, const std::string& name, const Error& error) {
    if (!timing.webhook) return;
    std::erase_if(alerts_, [](const std::future<void>& call) {
      return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    alerts_.push_back(std::async(std::launch::async, [this, timing, name, error] {
      if (const Result<void> called = call_webhook(timing, name, error, std::nullopt); !called)
        options_.on_error(called.error());
    }));
  }

  void report(const std::string& name, const std::optional<Error>& fault) const {
    if (fault && interrupting_signal() == 0)
      options_.on_error({.message = printable(name) + ": " + fault->message, .hint = fault->hint});
  }

  static void put_off(Entry& entry) {
    entry.retry = std::clamp(2 * entry.retry, shortest_retry, longest_retry);
    entry.look_at = now() + entry.retry;
  }

  static void look_at(const std::string& name, Entry& entry) {
    const Result<Scheduler::Outlook> outlook = catching([&] {
      return Scheduler(*entry.store, name, *entry.timing, this_host())
          .make_known(entry.is_known ? now() : entry.read_at);
    });
    entry.trouble = outlook ? std::nullopt : std::optional(outlook.error());
    if (!outlook) {
      put_off(entry);
      return;
    }
    if (outlook->due_at() != entry.due_at) entry.retry = 0;
    entry.due_at = outlook->due_at();
    entry.is_known = outlook->is_known;
    const bool is_due = entry.due_at <= now();
    entry.is_ready = is_due && !outlook->holder;
    entry.look_at = entry.is_ready ? latest_time : is_due || !outlook->is_known ? now() + shortest_retry : entry.due_at;
  }

  Result<void> look() {
    std::vector<std::pair<const std::string, Entry>*> due;
    const Micros time = now();
    for (auto& entry : entries_) {
      if (entry.second.look_at <= time && !jobs_.contains(entry.first)) due.push_back(&entry);
    }
    TG_TRY(parallel_for(due.size(), 8, [&](size_t i) -> Result<void> {
      if (interrupting_signal() == 0) look_at(due[i]->first, due[i]->second);
      return {};
    }));
    for (const auto* entry : due) report(entry->first, entry->second.trouble);
    if (std::exchange(is_new_, false)) return_freed_memory();  // What reading the project took.
    return {};
  }

  // Those that have waited longest come first.
  void start_jobs() {
    while (jobs_.size() < options_.jobs && interrupting_signal() == 0) {
      const auto first = std::ranges::min_element(
          entries_, {}, [](const auto& entry) { return entry.second.is_ready ? entry.second.due_at : latest_time; });
      if (first == entries_.end() || !first->second.is_ready) return;
      auto& [name, entry] = *first;
      entry.is_ready = false;
      entry.look_at = 0;
      const Names words{
          own_program(), "run", "--due", "--project", options_.project, "--threads", std::to_string(options_.threads),
          "--",          name};
      Result<std::unique_ptr<Process>> process =
          Process::start(words, ".", {.joins_errors = true, .grace = 9 * one_second});
      if (process) {
        jobs_[name].process = *std::move(process);
      } else {
        ended(name, process.error());
      }
    }
  }

  // If the job has moved its schedule on, the next look says so, and the pause counts for nothing.
  void ended(const std::string& name, const std::optional<Error>& fault) {
    report(name, fault);
    const auto found = entries_.find(name);
    if (found == entries_.end() || interrupting_signal() != 0) return;
    Entry& entry = found->second;
    const Micros was_due_at = entry.due_at;
    look_at(name, entry);
    if (!entry.is_ready || entry.due_at != was_due_at) return;
    entry.is_ready = false;
    put_off(entry);
  }

  void relay(Micros patience) {
    std::erase_if(jobs_, [&](auto& named) {
      auto& [name, job] = named;
      const Result<void> read = job.process->read(job.output, std::max<Micros>(patience / std::ssize(jobs_), 1000));
      const std::optional<Process::Ending> ending = job.process->ending();
      const size_t whole = ending || job.output.size() > longest_line ? job.output.size() : job.output.rfind('\n') + 1;
      for (const std::string_view line : split(std::string_view(job.output).substr(0, whole), '\n')) {
        if (!line.empty()) options_.on_line(fmt::format("{} | {}", name, line));
      }
      job.output.erase(0, whole);
      if (read && !ending) return false;
      std::optional<Error> fault;
      if (!read) fault = read.error();
      if (read && ending->signal != 0)
        fault = {.message = fmt::format("its process was killed by signal {}", ending->signal),
                 .hint = "the session is taken over"};
      ended(name, fault);
      return true;
    });
  }

  // In short steps, since the clock may be set meanwhile.
  void wait() {
    Micros length = std::min(scan_at_ - steady_now(), one_second);
    const Micros time = now();
    for (const auto& [name, entry] : entries_) {
      if (entry.look_at > time || !jobs_.contains(name)) length = std::min(length, entry.look_at - time);
    }
    if (jobs_.empty()) {
      std::ignore = pause_for(length);  // The loop sees the signal.
    } else {
      relay(std::min(length, one_second / 5));
    }
  }

  const DaemonOptions& options_;
  std::string version_;
  Micros scan_at_ = 0;
  bool is_new_ = false;
  std::map<std::string, std::shared_ptr<Store>> stores_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> faults_;  // Of files, that have been told.
  std::vector<std::shared_ptr<const Workflow>> wrong_workflows_;
  Micros recheck_at_ = 0;
  Timing timing_;  // The project's, when it could last be read.
  std::map<std::string, Job> jobs_;
  std::vector<std::future<void>> alerts_;
};

}  // namespace

Result<void> keep_schedules(const DaemonOptions& options) { return Daemon(options).run(); }

}  // namespace tidegate
