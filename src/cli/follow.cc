#include "cli/follow.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "base/interrupt.h"
#include "cli/progress.h"
#include "cli/reports.h"

namespace tidegate::cli {
namespace {

// Shows the first runs as usual. After them it shows only what it did not say of the table's last run.
class QuietProgress final : public Observer {
 public:
  bool wants_totals() const override { return !quiet_ && progress_.wants_totals(); }
  void go_quiet() { quiet_ = true; }

  void started(const std::string& table, const std::string& reading, std::optional<int64_t> expected_rows) override {
    if (!quiet_) progress_.started(table, reading, expected_rows);
  }

  void advanced(const std::string& table, int64_t rows) override {
    if (!quiet_) progress_.advanced(table, rows);
  }

  void warn(const std::string& subject, const std::string& text) override { progress_.warn(subject, text); }

  void finished(const std::string& table, const TableRecord& record) override {
    const std::scoped_lock lock(mutex_);
    const TableRecord last = std::exchange(last_[table], record);
    TableRecord news = record;
    std::erase_if(news.warnings, [&](const std::string& text) { return std::ranges::contains(last.warnings, text); });
    if (news.error && last.error && news.error->message == last.error->message) news.error.reset();
    progress_.finished(table, news);
  }

 private:
  Progress progress_;
  bool quiet_ = false;
  std::mutex mutex_;
  std::map<std::string, TableRecord> last_;
};

bool needs_a_person(const TableRecord& table) {
  const ErrorKind kind = table.error ? table.error->kind : ErrorKind::failed;
  return kind == ErrorKind::config || kind == ErrorKind::changed || kind == ErrorKind::lost;
}

}  // namespace

Result<std::vector<RunRecord>> follow(const std::vector<Pipeline>& pipelines, const RunOptions& options, Format format,
                                      const std::string& timezone) {
  QuietProgress progress;
  std::deque<PipelineRunner> runners;
  for (const Pipeline& pipeline : pipelines) runners.emplace_back(pipeline, options, progress);
  Names failures(pipelines.size());  // Of each one's last run as a whole.
  std::vector<bool> stuck(pipelines.size());
  bool printed = false;
  for (bool first = true; interrupting_signal() == 0; first = false) {
    const Micros start = steady_now();
    for (size_t i = 0; i < runners.size() && interrupting_signal() == 0; ++i) {
      const RunRecord run = TG_TRY(runners[i].run());
      if (std::ranges::any_of(run.tables, &TableRecord::changed)) {
        TG_TRY(print(follow_report(run, format, timezone, !std::exchange(printed, true))).and_then(flush_output));
      }
      if (run.outcome() == Outcome::interrupted) break;
      const std::string name = printable(run.pipeline);
      const std::string last_failure = std::exchange(failures[i], run.error ? run.error->message : "");
      if (run.error && failures[i] != last_failure) {
        print_stderr(error_text({.message = name + ": " + run.error->message, .hint = run.error->hint}));
      }
      if (!run.error && !last_failure.empty()) print_stderr(name + ": following again\n");
      // Only the first round reloads, so going on would leave a table that has failed in it as it was.
      if (first && (run.error || (options.full && run.outcome() != Outcome::success))) return std::vector{run};
      if (!run.tables.empty())
        stuck[i] = std::ranges::all_of(run.tables, needs_a_person) && !runners[i].left_some_out();
      if (!std::ranges::contains(stuck, false)) return std::vector{run};
    }
    progress.go_quiet();
    if (!pause_for(*options.interval - (steady_now() - start))) break;
  }
  return {};
}

}  // namespace tidegate::cli
