#include "run/transfer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/random.h"

namespace tidegate {
namespace {

// In a checkpoint's note, so that the run that commits the rows is the one to warn of their changed values.
constexpr const char* losses_key = "losses";

Result<std::vector<Job>> jobs_of(const Transfer& transfer, Load& load) {
  const Resumption* resumption = transfer.resumption;
  // Tasks that all run at once also finish at once.
  const bool saves = resumption != nullptr && load.replaces() &&
                     (std::ssize(transfer.plan.tasks) > transfer.options.threads || !resumption->entries.empty());
  std::vector<Job> jobs;
  for (Task& task : transfer.plan.tasks) {
    Job& job = jobs.emplace_back(task.work);
    if (task.resumes) {
      if (!saves) return fail(ErrorKind::damaged, "an earlier run's checkpoints do not fit this load");
      job.earlier = TG_TRY(Checkpoints::files_of(resumption->entries.at(*task.resumes), load));
    } else if (saves && !task.note.is_null()) {
      job.when_done = [&, resumption](const TaskResult& done) {
        task.work = nullptr;  // Of very many tasks, these would weigh as much as the descriptions of their files.
        Json note = std::move(task.note);
        note[losses_key] = done.read.losses;
        return resumption->checkpoints.save(transfer.table, resumption->settings, load, note, done.staged.files);
      };
    }
  }
  return jobs;
}

// Whether a few rows make for little work. Otherwise stored files may have to be read whole, or written again.
bool costs_by_the_row(const Load::Options& options, const Load& load) {
  return load.replaces() || (options.scope == Scope::changes && !options.layout.key.empty() && !options.rewrites &&
                             !options.window && !options.replaced);
}

Result<void> run_and_commit(Transfer& transfer, Executor& executor, Load& load, TableRecord& record) {
  Plan& plan = transfer.plan;
  std::vector<Job> jobs = TG_TRY(jobs_of(transfer, load));
  bool is_let_go = false;
  if (transfer.permit != nullptr && jobs.size() == 1 && jobs[0].earlier.empty() &&
      costs_by_the_row(transfer.options, load)) {
    jobs[0].when_light = [&]() -> Result<void> {
      TG_TRY(plan.lease->release());
      is_let_go = true;
      transfer.permit->give_back();
      return {};
    };
  }
  std::vector<Staged> staged;
  ReadStats read;
  RowCounts counts;
  for (TaskResult& result : TG_TRY(executor.run(transfer.source, jobs, load, transfer.on_rows))) {
    counts.add(staged.emplace_back(std::move(result.staged)).counts);
    read.add(result.read);
  }
  for (const Task& task : plan.tasks) {
    if (task.resumes) read.add({.losses = transfer.resumption->entries[*task.resumes].note.at(losses_key)});
  }
  if (!is_let_go) TG_TRY(plan.lease->release());
  if (transfer.approve) TG_TRY(transfer.approve(read, counts));

  // A position that has not moved may still spare the next run the rows that this one read in vain.
  const std::optional<TableState>& state = transfer.table.state();
  const bool differs = !state || state->bookmark != transfer.bookmark;
  const Committed committed =
      TG_TRY(load.commit(std::move(staged), transfer.bookmark, differs && (plan.moved || read.rows > 0)));
  note_commit(load, read, committed, record);
  TG_TRY(transfer.table.publish());
  const bool saved = std::ranges::any_of(jobs, [](const Job& job) { return job.when_done != nullptr; });
  if (!saved && (transfer.resumption == nullptr || transfer.resumption->entries.empty())) return {};
  if (const Result<void> cleared = transfer.resumption->checkpoints.clear(); !cleared) {
    record.warnings.push_back("its checkpoints, which are of no more use, were left behind: " +
                              cleared.error().message);
  }
  return {};
}

}  // namespace

Result<void> Transfer::run(Executor& executor, TableRecord& record) {
  options.tasks = plan.tasks.size();
  options.threads = executor.threads();
  return with_load(table, options, record, [&](Load& load) { return run_and_commit(*this, executor, load, record); });
}

void note_reading(const ReadStats& read, TableRecord& record) {
  record.rows_read += read.rows;
  record.bytes_read += read.bytes;
  for (const auto& [what, count] : read.losses) {
    record.warnings.push_back(
        fmt::format("{} ({}). `strict: true` refuses such values", what, counted(count, "value")));
  }
}

void note_commit(const Load& load, const ReadStats& read, const Committed& committed, TableRecord& record) {
  record.inserted += committed.counts.inserted;
  record.updated += committed.counts.updated;
  record.deleted += committed.counts.deleted;
  record.bytes_written += committed.bytes;
  record.changed = record.changed || committed.new_snapshot;
  record.warnings.insert(record.warnings.end(), load.warnings().begin(), load.warnings().end());
  note_reading(read, record);
}

Result<void> with_load(Table& table, Load::Options options, TableRecord& record,
                       const std::function<Result<void>(Load&)>& work) {
  const std::unique_ptr<Load> load = TG_TRY(Load::begin(table, std::move(options)));
  Result<void> result = catching([&] { return work(*load); });
  if (const Result<void> cleaned = load->clean_up(); !cleaned) {
    record.warnings.push_back("some files that no snapshot uses were left behind: " + cleaned.error().message);
  }
  return result;
}

Result<void> retry_conflicts(const std::function<Result<void>()>& attempt) {
  constexpr int most_attempts = 5;
  for (int number = 1;; ++number) {
    Result<void> result = attempt();
    if (result || result.error().kind != ErrorKind::conflict) return result;
    if (number == most_attempts) {
      return within(fmt::format("gave up after {} attempts", most_attempts), result,
                    "nothing is lost: run again, and see to it that runs of this pipeline do not overlap");
    }
    // At random, so that two runs that collided do not do so again.
    TG_TRY(pause_for(random_id() % (one_second / 10 << number)));
  }
}

}  // namespace tidegate
