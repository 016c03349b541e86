#include "sources/mysql/binlog.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/interrupt.h"
#include "sources/mysql/log_decoder.h"
#include "sources/mysql/read_ahead.h"

namespace tidegate::mysql {
namespace {

// The log at one moment.
struct Survey {
  LogSettings settings;
  GtidSet executed;  // All of these lie before `end`.
  LogEnd end;
  std::vector<LogFile> files;
};

// Where a table's read starts in this server's log.
struct Start {
  LogPoint point;
  std::optional<GtidSet> before;  // Set if its position is of another server: see Follower::start_by_gtid.
};

struct Planned {
  FollowedTable table;
  LogPosition position;
  Start start;
};

Result<Survey> survey(Connection& connection, LogSettings settings, GtidSet executed) {
  Survey log{.settings = std::move(settings), .executed = std::move(executed)};
  log.end = TG_TRY(log_end(connection));
  log.files = TG_TRY(log_files(connection));
  return log;
}

std::string retention_hint(const Connection& connection) {
  const bool counts_days = connection.is_mariadb() && connection.server_version() < 100600;
  return "run more often than the log is purged, or keep it longer: " +
         set_statement(connection, counts_days ? "expire_logs_days = 30" : "binlog_expire_logs_seconds = 2592000");
}

// The newest file before which lie only transactions that the table has had.
Result<Start> start_by_gtid(Connection& connection, const Survey& log, const LogPosition& position) {
  const char* hint = "keep GTIDs on, on every server, and promote only a replica that has caught up";
  if (!position.gtids || position.gtids->empty() || !log.settings.has_gtids) {
    return lost_position(position, "the server is another, and there are no GTIDs to find that place in its log",
                         connection.is_mariadb() ? hint : "run the servers with gtid_mode = ON");
  }
  const bool has_all =
      connection.is_mariadb() ? !position.gtids->domains().empty() : log.end.executed.contains(*position.gtids);
  if (!has_all)
    return lost_position(position, "the server is another, and lacks transactions that the table has", hint);
  for (const LogFile& file : std::views::reverse(log.files)) {
    if (LogPoint{file.name} > log.end.point) continue;
    GtidSet before = TG_TRY(gtids_before(connection, file.name));
    if (position.gtids->contains(before)) return Start{{file.name}, std::move(before)};
  }
  return lost_position(position, "the server is another, and its log does not reach back that far",
                       retention_hint(connection));
}

Result<Start> find_start(Connection& connection, const Survey& log, const LogPosition& position) {
  if (position.server != log.settings.server) return start_by_gtid(connection, log, position);
  const auto file = std::ranges::find(log.files, position.point.file, &LogFile::name);
  if (file == log.files.end() && position.point <= log.end.point) {
    return lost_position(position, "the server has purged that file of its binary log", retention_hint(connection));
  }
  if (position.point > log.end.point || position.point.offset > file->size) {
    return lost_position(
        position, "the binary log does not reach that far, so it was reset or lost its end in a crash",
        "do not reset the binary log, and have it synced: " + set_statement(connection, "sync_binlog = 1"));
  }
  return Start{position.point};
}

int64_t bytes_after(const LogPoint& point, const Survey& log) {
  uint64_t bytes = log.end.point.offset;
  for (const LogFile& file : log.files) {
    const LogPoint start{file.name};
    if (start >= LogPoint{point.file} && start < LogPoint{log.end.point.file}) bytes += file.size;
  }
  return static_cast<int64_t>(bytes - point.offset);
}

// Whether a failure is the connection's or the run's, and not one table's.
bool concerns_all(const Error& error) {
  return error.kind == ErrorKind::unavailable || error.kind == ErrorKind::interrupted;
}

class Binlog final : public ChangeLog {
 public:
  Binlog(Pool& pool, Charsets& charsets) : pool_(pool), charsets_(charsets) {}

  Result<std::vector<Result<Plan>>> plan(std::span<const LogTable> tables) override {
    Session session = TG_TRY(pool_.borrow());
    LogSettings settings = TG_TRY(log_settings(*session));
    TG_TRY(check_log(*session, settings));
    const LogEnd earlier = TG_TRY(log_end(*session));
    // The catalog comes before the end, so that the read meets every statement that has shaped it.
    planned_.assign(tables.size(), std::nullopt);
    std::vector<Result<Plan>> plans;
    for (size_t i = 0; i < tables.size(); ++i) {
      plans.push_back(plan_table(*session, settings, earlier, tables[i], planned_[i]));
      if (!plans[i] && concerns_all(plans[i].error())) return std::unexpected(plans[i].error());
    }
    log_ = TG_TRY(survey(*session, std::move(settings), earlier.executed));
    for (size_t i = 0; i < tables.size(); ++i) {
      if (!plans[i]) continue;
      Result<Start> start = find_start(*session, log_, planned_[i]->position);
      if (start) {
        planned_[i]->start = *std::move(start);
        continue;
      }
      if (concerns_all(start.error())) return std::unexpected(start.error());
      plans[i] = std::unexpected(start.error());
      planned_[i].reset();
    }
    pool_.give_back(std::move(session));
    return plans;
  }

  Result<LogRead> read(std::span<ChangeSink* const> sinks, const std::function<bool()>& enough) override {
    std::vector<std::optional<Follower>> followers(planned_.size());
    std::vector<Follower*> reading;
    for (size_t i = 0; i < planned_.size(); ++i) {
      if (!planned_[i] || sinks[i] == nullptr) continue;
      const auto& [table, position, start] = *planned_[i];
      reading.push_back(&followers[i].emplace(table, position, *sinks[i]));
      if (start.before) reading.back()->start_by_gtid(start.point.file, *start.before);
    }

    LogRead read;
    std::optional<LogPosition> reached;
    while (!reached) {
      std::erase_if(reading, [](const Follower* follower) { return follower->has_failed(); });
      reached = TG_TRY(stream(reading, enough, read));
    }
    for (std::optional<Follower>& follower : followers) {
      read.tables.push_back(follower ? follower->finish(*reached, read.reached_end) : TableRead());
    }
    TG_TRY(check_interrupt());
    return read;
  }

  // The server purges its log by age, whoever may still need it.
  Result<void> release(std::span<const Json> /*committed*/) override { return {}; }

  // A stream lasts for one read.
  void rest() override {}

  Result<LogHealth> health(std::span<const Json> positions) override {
    Session session = TG_TRY(pool_.borrow());
    const Survey log = TG_TRY(survey(*session, TG_TRY(log_settings(*session)), {}));
    LogHealth health{.name = "binary log", .end = log.end.point.text()};
    for (const Json& json : positions) {
      const Result<Start> start = LogPosition::from_json(json).and_then(
          [&](const LogPosition& position) { return find_start(*session, log, position); });
      if (!start && start.error().kind != ErrorKind::lost) return std::unexpected(start.error());
      health.lag_bytes.push_back(
          start.transform([&](const Start& found) { return std::optional(bytes_after(found.point, log)); }));
    }
    pool_.give_back(std::move(session));
    return health;
  }

  Result<Json> adopt(const std::string& log_position) override {
    const std::optional<LogPoint> given = LogPoint::parse(log_position);
    if (!given) return Json();
    const LogPosition position = TG_TRY(position_before(pool_.address(), *given));
    return Json{{"log_position", position.point.text()}, {"file_time", position.file_time}, {"gtids", nullptr}};
  }

 private:
  Result<Plan> plan_table(Connection& connection, const LogSettings& settings, const LogEnd& end,
                          const LogTable& logged, std::optional<Planned>& planned) {
    const MysqlTable table = TG_TRY(describe(connection, pool_.address(), charsets_, logged.spec));
    Selection selection = TG_TRY(select_columns({.table = logged.spec, .columns = logged.columns}, table));
    Plan plan = selection.start_plan();
    plan.warnings = TG_TRY(check_logged_table(connection, settings, end, logged.spec, table, plan.key));
    LogPosition position = TG_TRY(LogPosition::from_json(logged.position));
    plan.summary = "changes since " + printable(position.point.text());

    FollowedTable followed{.name = table.name,
                           .hidden_columns = table.hidden_columns,
                           .key = plan.key,
                           .strict = logged.spec.strict,
                           .keeps_versions = logged.keeps_versions,
                           .key_is_primary = plan.key == table.primary_key,
                           .is_mariadb = connection.is_mariadb()};
    for (size_t i = 0; i < table.types.size(); ++i) {
      followed.columns.push_back({table.relation.columns[i].name, table.types[i], table.generated[i]});
    }
    for (const SelectedColumn& column : selection.columns()) {
      const std::string& name = followed.outputs.emplace_back(column.output).name;
      if (!logged.shape.types.contains(name) && std::ranges::contains(position.columns, name)) {
        return fail(ErrorKind::unlogged, fmt::format("its column {} has not been loaded so far", quote(name)));
      }
      // Its earlier rows would be read as if they had the new type.
      if (logged.shape.types.contains(name) && logged.shape.types.at(name) != plan.shape.types.at(name)) {
        return fail(ErrorKind::unlogged, fmt::format("the type of its column {} has changed", quote(name)));
      }
    }
    planned = {std::move(followed), std::move(position)};
    return plan;
  }

  // Reads on from the least of the followers' positions. Nothing if that one is of no use, and no event was taken.
  Result<std::optional<LogPosition>> stream(const std::vector<Follower*>& followers,
                                            const std::function<bool()>& enough, LogRead& read) {
    const LogPoint& end = log_.end.point;
    const auto point_of = [](const Follower* follower) -> const LogPoint& { return follower->from().point; };
    const auto first = std::ranges::min_element(followers, {}, point_of);
    read.reached_end = first == followers.end() || point_of(*first) >= end;
    if (read.reached_end) return LogPosition();

    // Another server's position becomes one of this server's only once all its transactions are passed.
    const bool may_stop = std::ranges::none_of(followers, &Follower::goes_by_gtid);
    const LogPoint& start = point_of(*first);
    LogDecoder decoder(start, log_.settings.folds_case, followers);
    std::optional<ReadAhead> events(TG_TRY(LogStream::open(pool_.address(), start)));
    Micros pause = 1000;
    for (bool has_moved = false; decoder.point() < end || !decoder.file_time();) {
      const auto [event, is_verified] = TG_TRY(events->next());
      if (event.empty()) {
        // The server sends only the transactions that it has synced, and ends the stream too when it shuts down.
        if (pause > 10 * one_second) return damaged_event("an end before " + printable(end.text()));
        TG_TRY(pause_for(pause *= 2));
        if (!decoder.is_between_transactions()) {
          return fail(ErrorKind::unavailable, "the server stopped sending its binary log inside a transaction",
                      "nothing was lost: run again");
        }
        events.emplace(TG_TRY(LogStream::open(pool_.address(), decoder.point())));
        decoder.restart();
        continue;
      }
      if (LogDecoder::begins_transaction(event)) {
        TG_TRY(check_interrupt());
        if (std::ranges::all_of(followers, &Follower::has_failed)) break;
        if (has_moved && may_stop && decoder.point().offset <= UINT32_MAX && enough()) break;
        has_moved = decoder.point() >= start;
      }
      read.bytes_passed += std::ssize(event);
      if (const Result<void> taken = decoder.take(event, is_verified); !taken) {
        return within("after " + printable(decoder.point().text()),
                      Result<std::optional<LogPosition>>(std::unexpect, taken.error()));
      }
      if (!has_moved && decoder.point() <= start && (*first)->has_failed()) return std::nullopt;
    }
    decoder.end_transaction();
    read.reached_end = decoder.point() >= end;
    if (decoder.point() > end) return damaged_event("no event that ends at " + printable(end.text()));
    LogPosition reached{decoder.point(), log_.settings.server, decoder.file_time().value_or(0), decoder.gtids()};
    // These mend the gaps that a copy's position has for transactions that were just committing.
    if (read.reached_end && reached.gtids) reached.gtids->add(log_.executed);
    return reached;
  }

  Pool& pool_;
  Charsets& charsets_;
  Survey log_;  // These two are of the last plan.
  std::vector<std::optional<Planned>> planned_;
};

}  // namespace

std::unique_ptr<ChangeLog> open_binlog(Pool& pool, Charsets& charsets) {
  return std::make_unique<Binlog>(pool, charsets);
}

}  // namespace tidegate::mysql
