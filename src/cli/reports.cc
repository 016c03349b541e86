#include "cli/reports.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/csv.h"
#include "base/zone.h"

namespace tidegate::cli {
namespace {

std::string local_time(Micros instant, const std::string& timezone) {
  return format_timestamp(wall_clock(timezone, instant) / one_second * one_second, ' ');
}

std::string coloured(Outcome outcome, std::string_view text) {
  return paint(text, outcome == Outcome::success ? Colour::green : Colour::red, STDOUT_FILENO);
}

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

std::string result_of_model(const TableRecord& table) {
  std::string rows = counted(table.rows_read, "row") + (table.whole && !table.changed ? " (unchanged)" : "");
  if (table.partitions.is_null()) return rows;
  const int64_t succeeded = table.partitions.value("succeeded", 0);
  const int64_t dropped = table.partitions.value("dropped", 0);
  if (succeeded == 0 && dropped == 0 && !table.changed) return "up to date";
  return fmt::format("{} refreshed, {}{}", thousands(succeeded), dropped > 0 ? thousands(dropped) + " dropped, " : "",
                     rows);
}

bool is_model(const RunRecord& run) { return !run.tables.empty() && run.tables[0].method == model_method; }
bool is_model(const PipelineStatus& status) { return status.is_model; }
bool is_model(const Maintenance& maintenance) { return maintenance.is_model; }
std::string_view kind_of(const auto& item) { return is_model(item) ? "Model" : "Pipeline"; }

std::string result_of(const TableRecord& table) {
  if (table.error) return table.outcome() == Outcome::failure ? "failed" : "interrupted";
  if (table.method == model_method) return result_of_model(table);
  const bool is_full = table.method == "full";
  Names details;
  if (is_full && !table.changed) details.emplace_back("unchanged");
  if (table.updated > 0) details.push_back(counted(table.updated, "update"));
  if (table.deleted > 0) details.push_back(thousands(table.deleted) + " deleted");
  return counted(table.rows(), is_full ? "row" : "new row") + (details.empty() ? "" : " (" + join(details, ", ") + ")");
}

// "SUCCESS  0.4s  19,825 rows  1.1 MB"
std::string totals_of(const RunRecord& run) {
  return fmt::format("{}  {}  {}  {}", coloured(run.outcome(), upper(name_of(run.outcome()))),
                     format_duration(run.duration), counted(run.rows(), "row"), format_bytes(run.bytes_written()));
}

// A member of `object` as a cell. An error is its message.
std::string cell(const Json& object, const std::string& key) {
  if (!object.contains(key) || object.at(key).is_null()) return "";
  const Json& value = object.at(key).is_object() ? object.at(key).at("message") : object.at(key);
  return value.is_string() ? value.get<std::string>() : compact_json(value);
}

std::vector<Names> rows_of(const Json& objects, const Names& keys) {
  std::vector<Names> rows{keys};
  for (const Json& object : objects) {
    Names& row = rows.emplace_back();
    for (const std::string& key : keys) row.push_back(cell(object, key));
  }
  return rows;
}

// As CSV, or aligned with a dash in each empty cell.
std::string grid_of(const Json& objects, const Names& keys, Format format) {
  if (format == Format::csv) return csv_of(objects, keys);
  std::vector<Names> rows = rows_of(objects, keys);
  for (Names& row : rows) std::ranges::transform(row, row.begin(), or_dash);
  return align(rows);
}

template <typename T>
Json json_list(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(item.to_json());
  return list;
}

// Models and workflows stand apart, and only if there are some.
template <typename T>
std::string json_report(const std::vector<T>& items, const Json& more = Json::object()) {
  Json report{{"pipelines", Json::array()}};
  for (const T& item : items) {
    const Json json = item.to_json();
    report[json.contains("workflow") ? "workflows" : is_model(item) ? "models" : "pipelines"].push_back(json);
  }
  report.update(more);
  return pretty_json(report);
}

// A row for each table of each pipeline, with both names, to which `extend` may add.
template <typename Extend>
Json table_rows(const Json& pipelines, const Extend& extend) {
  Json rows = Json::array();
  for (const Json& pipeline : pipelines) {
    for (const Json& table : pipeline.value("tables", Json::array())) {
      Json row = table;
      row["pipeline"] = pipeline.at("pipeline");
      row["table"] = table.at("name");
      extend(row);
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

std::string saving_line(const RunRecord& run) {
  const std::optional<Saving> saving = run.saving();
  if (!saving) return "";
  const auto& [now, whole] = *saving;
  const std::string requests =
      run.store_requests ? "; " + counted(*run.store_requests, "request") + " to the store" : "";
  return fmt::format("Saving: read {} and {} in {}, against {} and {} in {} for the last full load{}\n",
                     counted(now.rows, "row"), format_bytes(now.bytes), format_duration(now.duration),
                     counted(whole.rows, "row"), format_bytes(whole.bytes), format_duration(whole.duration), requests);
}

Json json_of(const std::vector<NamedSession>& sessions) {
  Json list = Json::array();
  for (const NamedSession& session : sessions)
    list.emplace_back(Json{{"name", session.name}}).update(session.record.to_json());
  return list;
}

std::string steps_of(const SessionRecord& record) {
  std::vector<Names> rows;
  rows.reserve(record.steps.size());
  for (const StepRecord& step : record.steps)
    rows.push_back({step.name, std::string(name_of(step.status)), format_duration(step.duration)});
  return align(rows, "  ");
}

std::string schedule_lines(const PipelineStatus& status) {
  std::string text = status.running_in.empty() ? "" : fmt::format("Running now: {}\n", printable(status.running_in));
  for (const NextRun& next : status.next_runs) {
    const Micros wait = next.due_at - now();
    text += fmt::format("Next {}: {} {} ({}; {})\n", next.kind == "run" ? "run" : next.kind + " run",
                        local_time(next.due_at, next.zone), next.zone,
                        wait > 0 ? "in " + format_duration(wait) : "due for " + format_duration(-wait),
                        printable(next.schedule));
  }
  return text;
}

}  // namespace

std::string csv_of(const Json& objects, const Names& keys) { return csv_table(rows_of(objects, keys)); }

std::string session_summary(const NamedSession& session) {
  const SessionRecord& record = session.record;
  const std::string word = upper(name_of(record.status));
  const bool is_bad = record.status == SessionStatus::failure || record.status == SessionStatus::interrupted;
  std::string text = fmt::format("[{}] {}{}  ", format_zoned(record.time, session.zone),
                                 record.kind == Schedule::Kind::run ? "" : std::string(name_of(record.kind)) + " ",
                                 paint(word,
                                       is_bad                                    ? Colour::red
                                       : record.status == SessionStatus::success ? Colour::green
                                                                                 : Colour::yellow,
                                       STDOUT_FILENO));
  if (record.skipped > 1)
    text += fmt::format("{} up to {}: ", counted(record.skipped, "session"),
                        format_zoned(record.last_skipped, session.zone));
  if (record.skipped > 0) return text + printable(record.skip_reason);
  return text + format_duration(record.duration) +
         (record.attempts > 1 ? "  " + counted(record.attempts, "attempt") : "");
}

std::string sessions_report(const std::vector<NamedSession>& sessions, Format format) {
  if (format == Format::json) return pretty_json(json_of(sessions));
  if (format == Format::csv)
    return csv_of(json_of(sessions),
                  {"name", "session_time", "kind", "status", "attempts", "started_at", "duration_seconds", "error"});
  std::string text;
  for (const NamedSession& session : sessions) {
    text += session_summary(session) + "\n";
    if (session.record.status == SessionStatus::failure)
      text += "  " + printable(session.record.error.value_or(Error()).message) + "\n";
    for (const StepRecord& step : session.record.steps) {
      const std::vector<std::string_view> lines = split(trim(step.log), '\n');
      for (size_t i = lines.size() - std::min<size_t>(lines.size(), 5);
           step.error && !step.log.empty() && i < lines.size(); ++i)
        text += "  | " + printable(lines[i]) + "\n";
    }
  }
  return text;
}

std::string run_report(const std::vector<RunRecord>& runs, const std::vector<NamedSession>& sessions, const Json& more,
                       Format format) {
  if (format == Format::json) {
    Json all = more;
    if (!sessions.empty()) all["sessions"] = json_of(sessions);
    return json_report(runs, all);
  }
  if (format == Format::csv && runs.empty() && !sessions.empty()) return sessions_report(sessions, format);
  if (format == Format::csv) {
    return csv_of(table_rows(json_list(runs), [](Json&) {}),
                  {"pipeline", "table", "method", "status", "bookmark", "rows", "rows_read", "inserted", "updated",
                   "deleted", "bytes_written", "duration_seconds", "error"});
  }
  Names parts;
  for (const RunRecord& run : runs) {
    std::vector<Names> rows;
    for (const TableRecord& table : run.tables) {
      std::string plan = "would read " + table.reading;
      if ((table.whole || table.method != "log_based") && !is_model(run) && !table.is_uncounted)
        plan += fmt::format(" (about {})", counted(table.rows_read, "row"));
      rows.push_back(
          {table.name, table.method, or_dash(table.bookmark), run.dry_run && !table.error ? plan : result_of(table)});
    }
    parts.push_back(fmt::format("{}: {}\n{}{}\n", kind_of(run), printable(run.pipeline),
                                align(rows, "  ") + saving_line(run),
                                run.dry_run ? "Dry run: nothing was written" : totals_of(run)));
  }
  for (const NamedSession& session : sessions) {
    if (!session.record.steps.empty())
      parts.push_back(fmt::format("Workflow: {}\n{}{}\n", printable(session.name), steps_of(session.record),
                                  session_summary(session)));
  }
  return join(parts, "\n");
}

std::string follow_report(const RunRecord& run, Format format, const std::string& timezone, bool is_first) {
  if (format == Format::json) return compact_json(run.to_json()) + "\n";
  if (format == Format::csv) {
    const std::string text = run_report({run}, {}, Json::object(), format);
    return is_first ? text : text.substr(text.find('\n') + 1);
  }
  std::vector<Names> rows;
  for (const TableRecord& table : run.tables) {
    if (table.changed) rows.push_back({run.pipeline + "." + table.name, or_dash(table.bookmark), result_of(table)});
  }
  return align(rows, fmt::format("[{}] ", local_time(run.started_at, timezone)));
}

std::string status_report(const std::vector<PipelineStatus>& pipelines, Format format, const std::string& timezone) {
  if (format == Format::json) return json_report(pipelines);
  if (format == Format::csv) {
    const auto add_result = [](Json& row) {
      for (const char* key : {"status", "rows", "error"}) row[key] = cell(row.at("last_result"), key);
    };
    return csv_of(table_rows(json_list(pipelines), add_result), {"pipeline", "table", "method", "bookmark", "status",
                                                                 "rows", "last_success_at", "error", "lag_bytes"});
  }
  Names parts;
  for (const PipelineStatus& status : pipelines) {
    if (status.is_workflow) {
      const Json& last = status.last_session;
      parts.push_back(fmt::format(
          "Workflow: {}\nLast session: {}\n{}", printable(status.name),
          last.is_null() ? "never" : fmt::format("{} ({})", cell(last, "session_time"), cell(last, "status")),
          schedule_lines(status)));
      continue;
    }
    std::string last_run = "never";
    if (const auto& run = status.last_run) {
      last_run = fmt::format("{} ({}, {})", local_time(run->started_at, timezone),
                             coloured(run->outcome(), name_of(run->outcome())), format_duration(run->duration));
    }
    std::vector<Names> rows;
    std::string notes = status.last_run ? saving_line(*status.last_run) : "";
    for (const TableStatus& table : status.tables) {
      rows.push_back(
          {table.name, table.method, or_dash(table.bookmark), table.last ? result_of(*table.last) : "not run yet"});
      if (table.lag_bytes) rows.back().push_back("lag " + format_bytes(*table.lag_bytes));
      for (const std::string& note : table.notes)
        notes += printable(fmt::format("Note: {}: {}", table.name, note)) + "\n";
    }
    if (const auto& log = status.log) {
      last_run += fmt::format("\nLog: {}, now at {}", printable(log->name), printable(log->end));
      if (log->held_bytes) last_run += fmt::format(", holding {} of WAL", format_bytes(*log->held_bytes));
    }
    parts.push_back(fmt::format("{}: {}\nLast run: {}\n{}Tables:\n{}{}", kind_of(status), printable(status.name),
                                last_run, schedule_lines(status), align(rows, "  "), notes));
  }
  return join(parts, "\n");
}

std::string logs_report(const std::vector<RunRecord>& runs, Format format, const std::string& timezone) {
  if (format == Format::json) return pretty_json(json_list(runs));
  if (format == Format::csv) {
    return csv_of(json_list(runs),
                  {"pipeline", "started_at", "status", "duration_seconds", "rows", "bytes_written", "error"});
  }
  std::string text;
  for (const RunRecord& run : runs) {
    text += fmt::format("[{}] {}\n", local_time(run.started_at, timezone), totals_of(run));
    if (run.error) text += fmt::format("  {}\n", printable(run.error->message));
    for (const TableRecord& table : run.tables) {
      if (table.outcome() == Outcome::failure)
        text += "  " + printable(table.name + ": " + table.error->message) + "\n";
    }
  }
  return text;
}

std::string maintenance_report(const std::vector<Maintenance>& pipelines, Format format) {
  if (format == Format::json) return json_report(pipelines);
  if (format == Format::csv) {
    return csv_of(table_rows(json_list(pipelines), [](Json&) {}),
                  {"pipeline", "table", "files_compacted", "files_written", "snapshots_expired", "files_removed",
                   "orphans_removed", "bytes_freed", "error"});
  }
  Names parts;
  for (const Maintenance& pipeline : pipelines) {
    std::vector<Names> rows;
    for (const auto& [name, done, error] : pipeline.tables) {
      Names deeds;
      if (done.files_compacted > 0) {
        deeds.push_back(
            fmt::format("compacted {} into {}", counted(done.files_compacted, "file"), thousands(done.files_written)));
      }
      if (done.snapshots_expired > 0) deeds.push_back("expired " + counted(done.snapshots_expired, "snapshot"));
      if (done.files_removed > 0) deeds.push_back("removed " + counted(done.files_removed, "old file"));
      if (done.orphans_removed > 0) deeds.push_back("removed " + counted(done.orphans_removed, "orphan"));
      if (done.bytes_freed > 0) deeds.push_back("freed " + format_bytes(done.bytes_freed));
      if (error) deeds.emplace_back("failed");
      rows.push_back({name, deeds.empty() ? "nothing to do" : join(deeds, ", ")});
    }
    std::string text = fmt::format("{}: {}\n{}", kind_of(pipeline), printable(pipeline.pipeline), align(rows, "  "));
    if (pipeline.records_removed > 0)
      text += fmt::format("Removed {}\n", counted(pipeline.records_removed, "old run record"));
    parts.push_back(std::move(text));
  }
  return join(parts, "\n");
}

std::string partitions_report(const Json& partitions, Format format, const std::string& timezone) {
  if (format == Format::json) return pretty_json(partitions);
  Json flat = partitions;
  for (Json& partition : flat) {
    partition["data"] = compact_json(partition["data"]);
    const auto time = format == Format::table ? parse_timestamp(cell(partition, "executed_at")) : std::nullopt;
    if (time) partition["executed_at"] = local_time(time->time, timezone);
  }
  return grid_of(flat, {"key", "data", "status", "rows", "executed_at", "duration_seconds", "error"}, format);
}

std::string state_report(const Json& state, Format format) {
  if (format == Format::json) return pretty_json(state);
  Json entries = Json::array();
  for (const auto& [table, entry] : state.at("bookmarks").items()) {
    entries.push_back(entry);
    entries.back()["table"] = table;
  }
  return grid_of(entries,
                 {"table", "replication_method", "replication_key", "replication_key_value", "floor", "log_position"},
                 format);
}

}  // namespace tidegate::cli
