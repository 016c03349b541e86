#include "run/executor.h"

#include <arrow/record_batch.h>

#include <mutex>

#include "base/memory.h"
#include "base/parallel.h"
#include "lake/merge_writer.h"
#include "lake/task_writer.h"

namespace tidegate {
namespace {

constexpr int64_t most_light_bytes = int64_t{4} << 20;

class WritingSink final : public Sink {
 public:
  WritingSink(TaskWriter& writer, const OnRows& on_rows) : writer_(writer), on_rows_(on_rows) {}

  Result<void> upsert(const Batch& rows) override {
    TG_TRY(on_rows_(rows->num_rows()));
    return writer_.upsert(rows);
  }

  Result<void> remove(const Batch& keys) override {
    TG_TRY(on_rows_(0));
    return writer_.remove(keys);
  }

  Result<void> keep(const Batch& keys) override {
    TG_TRY(on_rows_(keys->num_rows()));
    return writer_.keep(keys);
  }

  void keep_all() override { writer_.keep_all(); }

 private:
  TaskWriter& writer_;
  const OnRows& on_rows_;
};

class MergingSink final : public Sink {
 public:
  MergingSink(MergeWriter& writer, const OnRows& on_rows) : writer_(writer), on_rows_(on_rows) {}

  Result<void> upsert(const Batch& rows) override { return take(rows, Change::update); }
  Result<void> remove(const Batch& keys) override { return take(keys, Change::remove); }

  // It has no earlier files to keep rows of.
  Result<void> keep(const Batch& /*keys*/) override { return {}; }
  void keep_all() override {}

 private:
  Result<void> take(const Batch& rows, Change kind) {
    TG_TRY(on_rows_(rows->num_rows()));
    return writer_.take({.rows = rows, .kinds = std::vector(rows->num_rows(), kind)});
  }

  MergeWriter& writer_;
  const OnRows& on_rows_;
};

template <typename WriterSink, typename Writer>
Result<TaskResult> read_into(Writer writer, TaskReader& source, const Job& job, const OnRows& on_rows, Permit& permit) {
  WriterSink sink(writer, on_rows);
  ReadStats read = TG_TRY(source.read(job.work, sink));
  if (job.when_light && read.bytes <= most_light_bytes) {
    permit.give_back();
    TG_TRY(job.when_light());
  }
  return TaskResult{TG_TRY(writer.finish()), std::move(read)};
}

}  // namespace

Result<TaskResult> run_task(TaskReader& source, const Job& job, Load& load, const OnRows& on_rows, Permit& permit) {
  TaskResult result =
      TG_TRY(load.keys_repeat() ? read_into<MergingSink>(MergeWriter(load), source, job, on_rows, permit)
                                : read_into<WritingSink>(TaskWriter(load, job.earlier), source, job, on_rows, permit));
  if (job.when_done) TG_TRY(job.when_done(result));
  return result;
}

Result<std::vector<TaskResult>> LocalExecutor::run(TaskReader& source, const std::vector<Job>& jobs, Load& load,
                                                   const OnRows& on_rows) {
  std::mutex mutex;
  Result<void> first_failure;
  const OnRows unless_failed = [&](int64_t rows) -> Result<void> {
    const std::scoped_lock lock(mutex);
    return first_failure ? on_rows(rows) : first_failure;
  };

  std::vector<TaskResult> results(jobs.size());
  TG_TRY(parallel_for(jobs.size(), threads_, [&](size_t i) -> Result<void> {
    Permit permit(permits_);
    permit.take();
    Result<TaskResult> result = catching([&] { return run_task(source, jobs[i], load, unless_failed, permit); });
    if (result && result->read.bytes > most_light_bytes) return_freed_memory();
    const std::scoped_lock lock(mutex);
    if (result) {
      results[i] = *std::move(result);
    } else if (first_failure) {
      first_failure = std::unexpected(result.error());
    }
    return first_failure;
  }));
  return results;
}

}  // namespace tidegate
