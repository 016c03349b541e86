#include "schedule/workflow_run.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "base/secrets.h"
#include "schedule/operators.h"

namespace tidegate {
namespace {

using Values = Variables::Values;

constexpr size_t kept_log_bytes = 4000;
constexpr size_t steps_always_saved = 200;  // A longer record is saved once a second.

// In place of what a step has stored, if that holds a secret. Such a step runs again with each attempt.
constexpr const char* withheld = "^withheld";

// Adds those of `values` whose names say that they are secret.
void add_secrets(const Values& values, Names& secrets) {
  collect_secrets(Json(values), secrets);
  // A flag or a count such as TOKENIZERS_PARALLELISM=true would blot out ordinary words.
  std::erase_if(secrets, [](const std::string& secret) { return secret.size() < 6; });
}

Names secrets_of(const Variables& variables) {
  Values values;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(split(*entry, '=')[0]);
    if (name != "PWD" && name != "OLDPWD") values[name] = environment(name.c_str());
  }
  Names secrets;
  add_secrets(values, secrets);
  add_secrets(variables.from_file(), secrets);
  return secrets;
}

// Each single value stays text as it is written, whatever it looks like. The workflow's reader has bounded its size.
Result<Json> json_of(const Setting& setting, const Variables& variables) {
  if (!setting.is_list() && !setting.is_section())
    return setting.is_empty() ? Json() : Json(TG_TRY(setting.under(variables).text()));
  Json json = setting.is_list() ? Json::array() : Json::object();
  const std::vector<Setting> parts = setting.is_list() ? TG_TRY(setting.items()) : TG_TRY(setting.section()).members();
  for (const Setting& part : parts)
    (setting.is_list() ? json.emplace_back() : json[part.key()]) = TG_TRY(json_of(part, variables));
  return json;
}

// Each may use those before it.
Result<Variables> with_exports(const Step& step, Variables variables) {
  for (const Setting& setting : step.exports) {
    Values values;
    add_values(setting.key(), TG_TRY(json_of(setting, variables)), values);
    variables = variables.with(values);
  }
  return variables;
}

struct Round {
  std::string name;
  Values values;
};

// One for each combination of the lists' items.
Result<std::vector<Round>> rounds_of(const Step& step, const Variables& variables) {
  std::vector<Round> rounds(1);
  const Section lists = TG_TRY(step.command->section());
  for (const Setting& list : lists.members()) {
    Json items = TG_TRY(json_of(list, variables));
    if (items.is_string()) items = parse_json(items.get<std::string>()).value_or(Json());
    if (!items.is_array())
      return list.wrong(quote(list.key()) + " is not a list",
                        "write one as [a, b], or a variable that holds one in JSON");
    if (rounds.size() * items.size() > most_workflow_steps)
      return list.wrong("for_each> has more than 10,000 rounds", "do that in a model's partitions");
    for (const Round& before : std::exchange(rounds, {})) {
      for (const Json& item : items) {
        Round& round = rounds.emplace_back(before);
        add_values(list.key(), item, round.values);
        const std::string& value = round.values.at(list.key());
        round.name += fmt::format("{}{}={}", before.name.empty() ? "+" : ",", list.key(),
                                  value.size() <= 64 ? value : digest(value));
      }
    }
  }
  std::map<std::string, int> counts;
  for (Round& round : rounds) {
    if (const int count = ++counts[round.name]; count > 1) round.name += fmt::format("#{}", count);
  }
  return rounds;
}

class WorkflowRun {
 public:
  WorkflowRun(const Runner& runner, Names secrets, Names waiting, SessionRecord& record, const Scheduler::Save& save)
      : runner_(runner), secrets_(std::move(secrets)), waiting_(std::move(waiting)), record_(record), save_(save) {
    std::erase_if(record.steps, [](const StepRecord& step) {
      return step.status != SessionStatus::success || step.name.contains("^error") || step.stored.contains(withheld);
    });
    for (const StepRecord& step : record.steps) done_[step.name] = step.stored;
  }

  // Gives what its steps have stored.
  Result<Values> run(const Step& step, const std::string& name, const Variables& outer) {
    Result<Variables> variables = with_exports(step, outer);
    if (const std::scoped_lock lock(secrets_mutex_); variables && !step.exports.empty())
      add_secrets(variables->given(), secrets_);
    Result<Values> done = variables ? with_retries(step, name, *variables) : failed(name, variables.error());
    if (done || done.error().kind == ErrorKind::interrupted || step.on_error.empty()) return done;
    const Variables knowing = variables.value_or(outer).with({{"error.message", done.error().message}});
    const Result<Values> handled = run(step.on_error[0], name + step.on_error[0].name, knowing);
    if (!handled && handled.error().kind != ErrorKind::interrupted)
      done.error().message += "; and then " + handled.error().message;
    return done;
  }

 private:
  std::string clean(const std::string& text) const {
    const std::scoped_lock lock(secrets_mutex_);
    return without_secrets(text, secrets_);
  }
  void say(const std::string& name, const std::string& text) const {
    runner_.observer().say(clean(name + ": " + text));
  }

  std::unexpected<Error> failed(const std::string& name, const Error& error) const {
    // Steps have run by now, so it is not a matter of settings alone.
    const ErrorKind kind = error.kind == ErrorKind::interrupted ? error.kind : ErrorKind::failed;
    return fail(kind, clean(printable(name) + ": " + error.message), clean(error.hint));
  }

  Result<Values> with_retries(const Step& step, const std::string& name, const Variables& variables) {
    Micros interval = step.retry.interval;
    for (int64_t retries = 0;; ++retries) {
      Result<Values> done = run_once(step, name, variables);
      if (done || done.error().kind == ErrorKind::interrupted || retries == step.retry.limit) return done;
      runner_.observer().say(
          clean(fmt::format("{}; retry {} of {} of {}", done.error().message, retries + 1, step.retry.limit, name)));
      TG_TRY(runner_.host().pause(interval));
      if (step.retry.doubles) interval = std::min(2 * interval, one_day);
      forget(name);
    }
  }

  // As in Digdag, a group that is tried again starts at its first step.
  void forget(const std::string& name) {
    const auto is_within = [&](const std::string& other) {
      return other.starts_with(name) &&
             (other.size() == name.size() || other[name.size()] == '+' || other[name.size()] == '^');
    };
    const std::scoped_lock lock(mutex_);
    std::erase_if(record_.steps, [&](const StepRecord& step) { return is_within(step.name); });
    std::erase_if(done_, [&](const auto& entry) { return is_within(entry.first); });
  }

  Result<Values> run_once(const Step& step, const std::string& name, const Variables& variables) {
    TG_TRY(check_interrupt());
    if (step.kind == Step::Operator::group) {
      return run_all(step.steps.size(), step.at_once, variables, [&](size_t i, const Variables& own) {
        return run(step.steps[i], name + step.steps[i].name, own);
      });
    }
    if (step.kind == Step::Operator::for_each) {
      const Result<std::vector<Round>> rounds = rounds_of(step, variables);
      if (!rounds) return failed(name, rounds.error());
      return run_all(rounds->size(), step.at_once, variables, [&](size_t i, const Variables& own) {
        const std::string round = clean(rounds->at(i).name);
        return run(step.steps[0], name + (round == rounds->at(i).name ? round : fmt::format("{}#{}", round, i + 1)),
                   own.with(rounds->at(i).values));
      });
    }
    if (step.kind != Step::Operator::branch) return run_leaf(step, name, variables);
    const Result<std::string> word = step.command->under(variables).choice({"true", "false"});
    if (!word) return failed(name, word.error());
    const std::vector<Step>& chosen = *word == "true" ? step.steps : step.otherwise;
    return chosen.empty() ? Values() : run(chosen[0], name + chosen[0].name, variables);
  }

  // In turn, each sees what those before it have stored. At once, none is stopped by another's failure.
  static Result<Values> run_all(size_t count, int at_once, const Variables& variables,
                                const std::function<Result<Values>(size_t, const Variables&)>& run_one) {
    std::vector<Result<Values>> results(count);
    if (at_once > 1) {
      TG_TRY(parallel_for(count, at_once, [&](size_t i) -> Result<void> {
        results[i] = run_one(i, variables);
        return {};
      }));
      TG_TRY(std::ranges::all_of(results, &Result<Values>::has_value) ? Result<void>() : check_interrupt());
    }
    Values stored;
    for (size_t i = 0; i < count; ++i) {
      if (at_once == 1) results[i] = run_one(i, variables.with(stored));
      Variables::overlay(stored, TG_TRY(std::move(results[i])));
    }
    return stored;
  }

  Result<Values> run_leaf(const Step& step, const std::string& name, const Variables& variables) {
    if (const std::scoped_lock lock(mutex_); done_.contains(name)) {
      say(name, "done by an earlier attempt");
      return done_.at(name);
    }
    say(name, step.command->key());
    StepRecord own{.name = name};
    const Micros start = steady_now();
    const auto keep = [&](const std::string& text) {
      own.log += clean(text);
      own.log.erase(0, own.log.size() - std::min(own.log.size(), kept_log_bytes));
    };
    const auto print = [&](std::string_view text) {
      runner_.observer().print(clean(std::string(text)));
      keep(std::string(text));
    };
    const auto note = [&](const std::string& line) { keep(line + "\n"); };
    const auto tell = [&](const std::string& line) {
      say(name, line);
      note(line);
    };
    Result<Values> done = catching([&] {
      return run_operator({runner_, step, variables.with({{"task_name", name}}), waiting_, print, tell, note});
    });
    if (!done) own.error = (done = failed(name, done.error())).error();
    own.status = status_after(own.error);
    own.duration = steady_now() - start;
    own.stored = done.value_or(Values());
    if (std::ranges::any_of(own.stored, [&](const auto& entry) { return clean(entry.second) != entry.second; }))
      own.stored = {{withheld, ""}};

    const std::scoped_lock lock(mutex_);
    if (record_.steps.size() >= size_t{10} * most_workflow_steps)
      return failed(name, {.message = "the session has run more than 100,000 steps"});
    record_.steps.push_back(std::move(own));
    if (!done || (record_.steps.size() > steps_always_saved && steady_now() - saved_at_ < one_second)) return done;
    TG_TRY(save_());
    saved_at_ = steady_now();
    return done;
  }

  const Runner& runner_;
  mutable std::mutex secrets_mutex_;
  Names secrets_;
  Names waiting_;
  std::mutex mutex_;  // For all that follows.
  SessionRecord& record_;
  const Scheduler::Save& save_;
  std::map<std::string, Values> done_;  // By earlier attempts.
  Micros saved_at_ = 0;
};

}  // namespace

Result<void> run_workflow(const Runner& runner, const Workflow& workflow, const Variables& variables, Names waiting,
                          SessionRecord& record, const Scheduler::Save& save) {
  for (const std::string& warning : workflow.warnings) runner.observer().tables().warn(workflow.name, warning);
  waiting.push_back(workflow.name);
  // DuckDB reads and writes relative paths from here.
  if (::chdir(runner.project().folder().c_str()) != 0)
    return fail("cannot enter " + printable(runner.project().folder()), "check its rights");
  return WorkflowRun(runner, secrets_of(variables), std::move(waiting), record, save)
      .run(workflow.root, workflow.root.name, variables.with({{"timezone", variables.session()->zone()}}))
      .transform([](const Values&) {});
}

}  // namespace tidegate
