#include "server/metrics.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidegate::web {
namespace {

class Gauges {
 public:
  void add(const std::string& name, std::string_view help, const std::string& labels, double value) {
    std::string& text = families_[name];
    if (text.empty()) text = fmt::format("# HELP tidegate_{0} {1}\n# TYPE tidegate_{0} gauge\n", name, help);
    text += fmt::format("tidegate_{}{{{}}} {}\n", name, labels, value);
  }

  void count(const std::string& name, std::string_view help, const std::string& labels, std::optional<int64_t> value) {
    if (value) add(name, help, labels, static_cast<double>(*value));
  }

  void time(const std::string& name, std::string_view help, const std::string& labels, std::optional<Micros> value) {
    if (value) add(name, help, labels, seconds_of(*value));
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, text] : families_) all += text;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

// With no control character left, JSON escapes just what Prometheus does.
std::string label(std::string_view name, std::string_view value) {
  return fmt::format("{}={}", name, compact_json(printable(value)));
}

void add_table(const TableStatus& table, const std::string& labels, Gauges& gauges) {
  gauges.count("table_rows", "Rows that the table holds.", labels, table.rows);
  gauges.count("table_lag_bytes", "Bytes of the change log that the table has yet to read.", labels, table.lag_bytes);
  if (table.succeeded_at)
    gauges.time("table_lag_seconds", "Since the start of the table's last successful run.", labels,
                now() - *table.succeeded_at);
  if (!table.state.contains("partitions")) return;
  for (const auto& [status, count] : table.state.at("partitions").items())
    gauges.count("partitions", "A model's partitions, as its last run left them.",
                 fmt::format("{},{}", labels, label("status", status)), count.get<int64_t>());
}

}  // namespace

std::string metrics_text(const std::vector<Surveyed>& all, const Names& running) {
  Gauges gauges;
  for (const auto& [asset, condition, health] : all) {
    const std::string labels = fmt::format("{},{}", label("kind", name_of(asset->kind)), label("name", asset->name));
    const PipelineStatus& status = condition->status;
    const std::vector<PastRun> runs = past_runs(*condition);
    const auto since_success =
        std::ranges::subrange(runs.begin(), std::ranges::find(runs, "success", &PastRun::status));
    gauges.count("failed", "1 if its last run failed, or it cannot be read.", labels,
                 health.level == Health::Level::failed);
    gauges.count("stale", "1 if it is behind its schedule, its inputs or --max-age.", labels,
                 health.level == Health::Level::stale);
    gauges.count("running", "1 if it is running.", labels, std::ranges::contains(running, asset->name));
    gauges.count("consecutive_failures", "Failed runs since the last success, up to 12.", labels,
                 std::min<int64_t>(std::ranges::count(since_success, "failure", &PastRun::status), 12));
    gauges.time("last_success_timestamp_seconds", "When all of it was last brought up to date.", labels,
                last_success(*condition));
    if (!runs.empty()) {
      gauges.time("last_run_duration_seconds", "How long its last run took.", labels, runs[0].duration);
      gauges.count("last_run_rows", "Rows that its last run loaded.", labels, runs[0].rows);
    }
    if (!status.next_runs.empty())
      gauges.time("next_run_timestamp_seconds", "When its next run is due.", labels, status.next_runs[0].due_at);
    if (follows_log(status))
      gauges.count("log_reachable", "0 if the lag of its change log is not known.", labels, status.log.has_value());
    if (status.log) gauges.count("wal_held_bytes", "WAL that Postgres keeps for it.", labels, status.log->held_bytes);
    for (const TableStatus& table : status.tables)
      add_table(table, fmt::format("{},{}", labels, label("table", table.name)), gauges);
  }
  return gauges.text();
}

}  // namespace tidegate::web
