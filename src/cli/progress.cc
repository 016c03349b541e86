#include "cli/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/console.h"

namespace tidegate::cli {
namespace {

winsize terminal_size() {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return {.ws_row = 24, .ws_col = 80};
  return size;
}

}  // namespace

std::string Progress::Work::describe(Micros time) const {
  const double rate = static_cast<double>(rows) / static_cast<double>(std::max<Micros>(time - started_at, 1));
  std::string pace = fmt::format("{}  {}/s", counted(rows, "row"), thousands(static_cast<int64_t>(rate * one_second)));
  if (!expected || *expected <= 0 || rows > *expected) return pace;  // The total is an estimate, and may be passed.
  constexpr int64_t width = 16;
  const std::string bar(rows * width / *expected, '=');
  const std::string left =
      rows == 0 ? ""
                : fmt::format("  {} left",
                              format_duration(static_cast<Micros>(static_cast<double>(*expected - rows) / rate)));
  return fmt::format("[{:<{}}] {:3}%  {}{}", bar, width, rows * 100 / *expected, pace, left);
}

Progress::Progress() : terminal_(stderr_is_terminal()) {
  ticker_ = std::jthread([this](const std::stop_token& stop) {
    const auto interval = std::chrono::milliseconds(terminal_ ? 100 : 10'000);
    std::unique_lock lock(mutex_);
    while (!wake_.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      std::string lines;
      for (const auto& [table, work] : working_)
        lines += fmt::format("{}: {}\n", printable(table), work.describe(steady_now()));
      show(terminal_ ? "" : lines);
    }
  });
}

// Prints `above`, and on a terminal draws the bars again below it. The caller holds the mutex.
void Progress::show(const std::string& above) {
  std::string text = lines_drawn_ > 0 ? fmt::format("\r\x1b[{}A\x1b[J", lines_drawn_) : "";
  text += above;
  lines_drawn_ = 0;
  if (terminal_) {
    // A line that wrapped or scrolled away could not be erased.
    const winsize size = terminal_size();
    std::vector<Names> rows;
    for (const auto& [table, work] : working_) {
      if (rows.size() + 1 < size.ws_row)
        rows.push_back({std::string(utf8_prefix(table, 30)), work.describe(steady_now())});
    }
    const std::string bars = align(rows);
    for (const std::string_view line : split(bars, '\n')) {
      if (!line.empty()) text += fmt::format("{}\n", utf8_prefix(line, size.ws_col - 1));
    }
    lines_drawn_ = rows.size();
  }
  if (!text.empty()) print_stderr(text);
}

void Progress::started(const std::string& table, const std::string& reading, std::optional<int64_t> expected_rows) {
  const std::scoped_lock lock(mutex_);
  working_[table] = {.started_at = steady_now(), .expected = expected_rows};
  show(terminal_ ? "" : fmt::format("{}: reading {}\n", printable(table), reading));
}

void Progress::advanced(const std::string& table, int64_t rows) {
  const std::scoped_lock lock(mutex_);
  working_[table].rows += rows;
}

void Progress::say(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  show(text);
}

void Progress::warn(const std::string& subject, const std::string& text) {
  say(warning_text(fmt::format("{}: {}", subject, text)));
}

void Progress::finished(const std::string& table, const TableRecord& record) {
  std::string text;
  for (const std::string& warning : record.warnings) text += warning_text(fmt::format("{}: {}", table, warning));
  if (record.outcome() == Outcome::failure) {
    Error error = *record.error;
    if (error.kind != ErrorKind::config) error.message.insert(0, table + ": ");  // Else it names file and table.
    text += error_text(error);
  }
  const std::scoped_lock lock(mutex_);
  working_.erase(table);
  show(text);
}

}  // namespace tidegate::cli
