#pragma once

#include <memory>

#include "project/pipeline.h"
#include "run/observer.h"

namespace tidegate {

struct Bookmark;
struct RunContext;
struct TableReport;

class Cluster;
class Table;

// Has its own way of telling that an incremental table of a database has nothing new. Threads may share it.
class Lookout {
 public:
  virtual ~Lookout() = default;

  // Before the table is planned, which it is not if this is true. There is no bookmark if it is loaded afresh.
  virtual Result<bool> is_calm(const PipelineTable& spec, const Table& table,
                               const std::optional<Bookmark>& bookmark) = 0;
  virtual Result<void> loaded(const PipelineTable& spec, const Table& table) = 0;
};

struct RunOptions {
  bool full = false;
  bool dry_run = false;            // Plans, and writes nothing at all.
  std::optional<Micros> interval;  // Set if one run comes after another, this often.
  Names tables;                    // None means all.
  int threads = 1;
  std::optional<Micros> session;  // For the record.
  Lookout* lookout = nullptr;
  Cluster* cluster = nullptr;  // Unless null, it gets the tasks that can leave this process.
};

// Runs a pipeline, once or again and again. From one run to the next it keeps its connections and its stream, and
// only the first reloads `full` tables or does what `--full` asks. With an interval, a run that is like the last one
// is recorded only once a minute.
class PipelineRunner {
 public:
  // Both must outlive it.
  PipelineRunner(const Pipeline& pipeline, RunOptions options, Observer& observer);
  ~PipelineRunner();

  // Brings the tables up to date, in parallel, and records the run in the bucket. A table or a source that fails is
  // in the record. This fails only for wrong settings, before anything has been tried.
  Result<RunRecord> run();

  // Whether the last run left out a table because that had just failed.
  bool left_some_out() const { return left_some_out_; }

 private:
  struct Kept;

  Result<void> run_tables(std::vector<PipelineTable> tables, const std::string& state_file, RunRecord& record);
  Result<void> load_database(const RunContext& run, std::vector<PipelineTable> tables, const std::string& state_file,
                             std::vector<TableReport>& reports);
  Result<void> load_folder(const RunContext& context, std::vector<PipelineTable> tables,
                           std::vector<TableReport>& reports);
  Result<void> load_api(const RunContext& context, std::vector<PipelineTable> tables,
                        std::vector<TableReport>& reports);
  void keep_due(std::vector<PipelineTable>& tables);
  void warn(std::vector<TableReport>& reports, const std::string& text);
  bool is_worth_recording(const RunRecord& record);

  const Pipeline& pipeline_;
  RunOptions options_;
  Observer& observer_;
  bool left_some_out_ = false;
  std::unique_ptr<Kept> kept_;  // Null until the first run.
};

}  // namespace tidegate
