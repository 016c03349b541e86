#include "server/jobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/exit_status.h"
#include "base/installation.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/random.h"
#include "run/record.h"
#include "schedule/activity.h"

namespace tidegate::web {
namespace {

constexpr int64_t most_waiting = 100;
constexpr size_t most_remembered = 200;
constexpr size_t most_result_bytes = size_t{1} << 20;

std::string line_of(const Order& order) {
  return fmt::format("{} {}{}{}", order.command, order.name, order.flags.empty() ? "" : " ", join(order.flags, " "));
}

}  // namespace

Jobs::~Jobs() {
  {
    const std::scoped_lock lock(mutex_);
    for (Job& job : jobs_) job.is_cancelled = true;
  }
  changed_.notify_all();
  for (Job& job : jobs_) job.thread.join();
}

Json Jobs::Job::to_json() const {
  constexpr std::array states{"queued", "running", "success", "failure", "problem", "cancelled"};
  return {{"id", id},
          {"name", order.name},
          {"command", order.command},
          {"flags", order.flags},
          {"state", states.at(static_cast<size_t>(state))},
          {"asked_at", format_instant(asked_at)},
          {"ended_at", instant_or_null(ended_at)}};
}

Result<Jobs::Taken> Jobs::take(const Order& order) {
  std::list<Job> forgotten;  // Its thread is joined once the lock is free.
  const std::scoped_lock lock(mutex_);
  for (const Job& job : jobs_) {
    if (!job.ended_at && !job.is_cancelled && job.order == order) return Taken{job.to_json(), false};
  }
  if (std::ranges::count_if(jobs_, [](const Job& job) { return !job.ended_at; }) >= most_waiting)
    return fail(ErrorKind::conflict, "100 jobs are waiting or running", "try again once some have ended");
  if (jobs_.size() >= most_remembered)
    forgotten.splice(forgotten.end(), jobs_,
                     std::ranges::find_if(jobs_, [](const Job& job) { return job.ended_at.has_value(); }));
  std::list<Job> made(1);  // It joins the others only if it gets a thread.
  Job& job = made.front() = {.id = to_hex(random_bytes(8)), .order = order, .asked_at = now()};
  job.thread = std::jthread([this, &job] { carry_out(job); });
  jobs_.splice(jobs_.end(), made);
  return Taken{job.to_json(), true};
}

int64_t Jobs::cancel(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  int64_t count = 0;
  for (Job& job : jobs_) {
    if (job.ended_at || job.order.name != name) continue;
    job.is_cancelled = true;
    ++count;
  }
  changed_.notify_all();
  return count;
}

Json Jobs::list() const {
  const std::scoped_lock lock(mutex_);
  Json all = Json::array();
  for (const Job& job : std::views::reverse(jobs_)) all.push_back(job.to_json());
  return all;
}

Result<Json> Jobs::find(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  const auto job = std::ranges::find(jobs_, id, &Job::id);
  if (job == jobs_.end())
    return fail(ErrorKind::not_found, "there is no job " + quote(id), "this process remembers its last 200");
  Json json = job->to_json();
  json.update({{"log", job->log}, {"result", job->result}});
  return json;
}

Names Jobs::running() const {
  const std::scoped_lock lock(mutex_);
  Names names;
  for (const Job& job : jobs_) {
    if (!job.ended_at) names.push_back(job.order.name);
  }
  return names;
}

int64_t Jobs::ended() const {
  const std::scoped_lock lock(mutex_);
  return ended_;
}

bool Jobs::may_start(const Job& job) const {
  const auto is_next = [&](const Job& other) { return !other.ended_at && other.order.name == job.order.name; };
  return &*std::ranges::find_if(jobs_, is_next) == &job &&
         std::cmp_less(std::ranges::count(jobs_, State::running, &Job::state), options_.at_once);
}

void Jobs::carry_out(Job& job) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return job.is_cancelled || may_start(job); });
  Result<State> state = State::cancelled;
  if (!job.is_cancelled && interrupting_signal() == 0) {
    job.state = State::running;
    lock.unlock();
    options_.on_line("the web page starts " + line_of(job.order));
    state = catching([&] { return run(job); });
    lock.lock();
  }
  if (!state) job.log += fmt::format("error: {}\n", state.error().message);
  job.state = state.value_or(State::failure);
  job.ended_at = now();
  ++ended_;
  changed_.notify_all();
  const std::string line = fmt::format("{}: {}", line_of(job.order), job.to_json().at("state").get<std::string>());
  lock.unlock();
  options_.on_line(line);
}

Result<Jobs::State> Jobs::run(Job& job) {
  Names words{own_program(),    job.order.command, "--project",
              options_.project, "--output=json",   fmt::format("--threads={}", options_.threads)};
  words.insert(words.end(), job.order.flags.begin(), job.order.flags.end());
  words.insert(words.end(), {"--", job.order.name});
  const std::unique_ptr<Process> process = TG_TRY(Process::start(
      words, options_.project, {.variables = {std::string(watched_variable) + "=1"}, .grace = 9 * one_second}));
  std::string output;
  bool is_stopped = false;
  while (!process->ending()) {
    TG_TRY(process->read(output, one_second / 10));
    output.resize(std::min(output.size(), most_result_bytes));
    const std::scoped_lock lock(mutex_);
    job.log = process->last_errors();
    is_stopped = job.is_cancelled || interrupting_signal() != 0;
    if (is_stopped) process->stop();
  }
  const auto [status, signal] = *process->ending();
  const std::scoped_lock lock(mutex_);
  job.result = parse_json(output).value_or(Json());
  if (signal == 0 && (status == 0 || status == exit_problem)) return status == 0 ? State::success : State::problem;
  if (is_stopped || status > 128) return State::cancelled;
  if (signal != 0) return fail(fmt::format("its process was killed by signal {}", signal));
  return State::failure;
}

}  // namespace tidegate::web
