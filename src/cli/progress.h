#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "run/observer.h"

namespace tidegate::cli {

// Shows a run on standard error: on a terminal as a bar for each table at work, in a pipe as plain lines.
// Warnings and errors appear as each table ends.
class Progress final : public Observer {
 public:
  Progress();

  bool wants_totals() const override { return terminal_; }
  void started(const std::string& table, const std::string& reading, std::optional<int64_t> expected_rows) override;
  void advanced(const std::string& table, int64_t rows) override;
  void warn(const std::string& subject, const std::string& text) override;
  void finished(const std::string& table, const TableRecord& record) override;

  void say(const std::string& text);  // Above the bars.

  struct Work {
    Micros started_at = 0;
    std::optional<int64_t> expected;
    int64_t rows = 0;

    // "[=====>    ]  52%  5,200,000 rows  2,600,000/s  1.8s left"
    std::string describe(Micros time) const;
  };

 private:
  void show(const std::string& above);

  bool terminal_;
  std::mutex mutex_;
  std::map<std::string, Work> working_;
  size_t lines_drawn_ = 0;
  std::condition_variable_any wake_;
  std::jthread ticker_;
};

}  // namespace tidegate::cli
