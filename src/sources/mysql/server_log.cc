#include "sources/mysql/server_log.h"

#include <fmt/format.h>

#include <algorithm>

#include "sources/mysql/bytes.h"
#include "sources/mysql/event.h"

namespace tidegate::mysql {
namespace {

template <typename T>
Result<T> with_grant(const Connection& connection, Result<T> result) {
  if (!result && result.error().kind == ErrorKind::denied) {
    result.error().hint =
        "have an administrator run: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO " + connection.account();
  }
  return result;
}

Result<GtidSet> parse_gtids(const std::optional<std::string>& text) {
  if (auto set = GtidSet::parse(text.value_or(""))) return *std::move(set);
  return fail("the server lists its transactions in a form that is not known: " + quote(*text),
              "check that it is MySQL or MariaDB");
}

Names names_in(const std::optional<std::string>& list) {
  Names names;
  for (const std::string_view name : split(list ? std::string_view(*list) : "", ',')) {
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

// Whether the server applies another's log, or has done so and may go on.
Result<bool> is_replica(Connection& connection) {
  if (connection.is_mariadb()) {
    auto status = TG_TRY(connection.show("GLOBAL STATUS", {"Slaves_running", "Slave_running"}));
    return status["slave_running"] == "ON" || parse_integer(status["slaves_running"]) > 0;
  }
  const char* sql = connection.server_version() >= 80022 ? "SHOW REPLICA STATUS" : "SHOW SLAVE STATUS";
  const Result<Rows> sources = connection.query(sql);
  // Without that privilege nothing else here can be asked either, and those questions name it.
  if (!sources && sources.error().kind == ErrorKind::denied) return false;
  return !TG_TRY(sources).empty();
}

// The catalog shows constraints only to those who may write.
Names cascading_keys(std::string_view definition) {
  Names names;
  for (std::string_view line : split(definition, '\n')) {
    constexpr std::string_view lead = "  CONSTRAINT ";
    const size_t end = line.find(" FOREIGN KEY (");
    if (!line.starts_with(lead) || end == std::string_view::npos || end < lead.size()) continue;
    const std::string_view actions = line.substr(line.rfind(')') + 1);
    if (actions.contains("CASCADE") || actions.contains("SET ")) {
      names.push_back(printable(line.substr(lead.size(), end - lead.size())));
    }
  }
  return names;
}

Result<uint32_t> file_time(const Address& address, const std::string& file) {
  LogStream stream = TG_TRY(LogStream::open(address, {file}));
  while (true) {
    const auto header = EventHeader::of(TG_TRY(stream.next()));
    if (!header) return fail(ErrorKind::conflict, "the binary log has no file " + quote(file), "run again");
    if (header->type == EventType::format) return header->time;
  }
}

}  // namespace

bool LogEnd::has(const std::string& schema) const {
  if (!only_schemas.empty()) return std::ranges::contains(only_schemas, schema);
  return !std::ranges::contains(ignored_schemas, schema);
}

std::string set_statement(const Connection& connection, std::string_view assignment) {
  if (!connection.is_mariadb()) return fmt::format("SET PERSIST {}", assignment);
  return fmt::format("SET GLOBAL {} (and put that setting in the server's option file)", assignment);
}

Result<LogSettings> log_settings(Connection& connection) {
  auto values = TG_TRY(
      connection.show("GLOBAL VARIABLES", {"server_uuid", "server_id", "log_bin", "binlog_format", "gtid_mode",
                                           "lower_case_table_names", "binlog_row_image", "binlog_row_value_options",
                                           "log_slave_updates", "log_replica_updates", "innodb_native_foreign_keys"}));
  const bool is_mariadb = connection.is_mariadb();
  LogSettings settings{.server = values[is_mariadb ? "server_id" : "server_uuid"],
                       .is_on = values["log_bin"] == "ON",
                       .format = values["binlog_format"],
                       .has_gtids = is_mariadb || values["gtid_mode"] == "ON",
                       .folds_case = values["lower_case_table_names"] != "0",
                       .logs_cascades = values["innodb_native_foreign_keys"] == "OFF"};
  if (values["log_slave_updates"] != "ON" && values["log_replica_updates"] != "ON") {
    settings.omits_replicated = TG_TRY(is_replica(connection));
  }
  if (!values["binlog_row_image"].starts_with("FULL")) {
    settings.thrifty.push_back(set_statement(connection, "binlog_row_image = 'FULL'"));
  }
  if (!values["binlog_row_value_options"].empty()) {
    settings.thrifty.push_back(set_statement(connection, "binlog_row_value_options = ''"));
  }
  return settings;
}

Result<LogEnd> log_end(Connection& connection) {
  const bool is_renamed = !connection.is_mariadb() && connection.server_version() >= 80200;
  const Rows rows =
      TG_TRY(with_grant(connection, connection.query(is_renamed ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS")));
  if (rows.empty() || rows[0].size() < 4) return fail("the server keeps no binary log", "start it with log_bin");
  const Row& row = rows[0];
  GtidSet executed = connection.is_mariadb() || row.size() < 5 ? GtidSet() : TG_TRY(parse_gtids(row[4]));
  return LogEnd{.point = {row[0].value_or(""), static_cast<uint64_t>(number_in(row[1]))},
                .executed = std::move(executed),
                .only_schemas = names_in(row[2]),
                .ignored_schemas = names_in(row[3])};
}

Result<std::vector<LogFile>> log_files(Connection& connection) {
  std::vector<LogFile> files;
  for (const Row& row : TG_TRY(with_grant(connection, connection.query("SHOW BINARY LOGS")))) {
    files.push_back({row.at(0).value_or(""), static_cast<uint64_t>(number_in(row.at(1)))});
  }
  return files;
}

Result<GtidSet> gtids_before(Connection& connection, const std::string& file) {
  const std::string sql = fmt::format("SHOW BINLOG EVENTS IN {} LIMIT 3", quoted_text(file));
  for (const Row& event : TG_TRY(with_grant(connection, connection.query(sql)))) {
    if (event.at(2) == "Previous_gtids" || event.at(2) == "Gtid_list") return parse_gtids(event.at(5));
  }
  return fail(ErrorKind::lost, fmt::format("the log's file {} does not say which transactions precede it", quote(file)),
              "keep GTIDs on, on every server");
}

Result<void> check_log(Connection& connection, const LogSettings& settings) {
  if (!settings.is_on) {
    return fail("the server keeps no binary log",
                "put log_bin = mysql-bin and binlog_format = ROW in its option file, and restart it");
  }
  if (!settings.format.empty() && settings.format != "ROW") {
    return fail(
        fmt::format("the server's binlog_format is {}, so its log has statements and not rows", settings.format),
        fmt::format("have an administrator run: {}, and have the application connect again",
                    set_statement(connection, "binlog_format = 'ROW'")));
  }
  if (settings.omits_replicated) {
    return fail("the server is a replica that keeps what it is sent out of its own log",
                "read the primary, or put log_slave_updates = ON in the replica's option file and restart it");
  }
  return {};
}

Result<Names> check_logged_table(Connection& connection, const LogSettings& settings, const LogEnd& end,
                                 const TableSpec& spec, const MysqlTable& table, const Names& key) {
  const auto refuse = [&](const std::string& problem, const std::string& hint) {
    return spec.wrong("replication_method", problem, hint + "use `replication_method: incremental` or `full`");
  };
  const std::string name = printable(table.relation.sql_name);
  if (table.kind != "BASE TABLE") {
    return refuse(fmt::format("is of the kind {}, whose rows the binary log does not describe", table.kind), "");
  }
  if (!table.has_snapshots()) {
    return refuse(fmt::format("is stored by {}, which has no snapshot for the log to take over from", table.engine),
                  fmt::format("run ALTER TABLE {} ENGINE = InnoDB, or ", name));
  }
  if (!end.has(table.name.schema)) {
    return refuse("is in a database that the server keeps out of its binary log",
                  "change binlog_do_db or binlog_ignore_db in the server's option file, or ");
  }
  // Rows that share a key for a moment, as when two swap theirs, would be taken for one.
  const auto is_within_key = [&](const Names& unique) {
    return std::ranges::all_of(unique, [&](const std::string& column) { return std::ranges::contains(key, column); });
  };
  if (!key.empty() && std::ranges::none_of(table.relation.unique_keys, is_within_key)) {
    return spec.wrong("primary_key", "has a `primary_key` that no unique index enforces, which `log_based` needs",
                      "add such an index, or leave `primary_key` out");
  }

  // Grants on single columns hide the others from the catalog, though not from the log. This needs more than those.
  Result<Row> definition = connection.one_row("SHOW CREATE TABLE " + table.relation.sql_name);
  if (!definition && definition.error().kind == ErrorKind::denied) {
    definition.error().hint =
        fmt::format("have an administrator run: GRANT SELECT ON {} TO {}", name, connection.account());
  }
  Names warnings;
  const Names cascading = cascading_keys(TG_TRY(std::move(definition)).at(1).value_or(""));
  if (!cascading.empty() && !settings.logs_cascades) {
    warnings.push_back(
        listing("the binary log lacks the rows that are changed or deleted by its foreign key", cascading) +
        ", so those stay as they were until `run --full`");
  }
  if (!end.only_schemas.empty() || !end.ignored_schemas.empty()) {
    warnings.emplace_back(
        "binlog_do_db or binlog_ignore_db is set, so a TRUNCATE or an ALTER TABLE is not logged if its session is "
        "using a database that they leave out. Only `run --full` brings such a change");
  }
  for (const std::string& statement : settings.thrifty) {
    warnings.push_back(
        "the server logs some rows only in part, and the table is copied again after each. To mend that: " + statement);
  }
  return warnings;
}

Result<LogPosition> position_of_copy(Connection& connection, const Address& address, const LogSettings& settings,
                                     const LogEnd& at, const MysqlTable& table) {
  LogPosition position{.point = at.point, .server = settings.server};
  position.file_time = TG_TRY(file_time(address, at.point.file));
  if (connection.is_mariadb()) {
    const Row found = TG_TRY(
        connection.one_row(fmt::format("SELECT BINLOG_GTID_POS({}, {})", quoted_text(at.point.file), at.point.offset)));
    if (found[0]) position.gtids = TG_TRY(parse_gtids(found[0]));
  } else if (settings.has_gtids) {
    position.gtids = at.executed;
  }
  for (const SourceColumn& column : table.relation.columns) position.columns.push_back(column.name);
  return position;
}

Result<LogPosition> position_before(const Address& address, const LogPoint& point) {
  const auto find = [&]() -> Result<LogPosition> {
    const auto began = TG_TRY(file_time(address, point.file));
    LogPosition position{.point = {point.file}, .file_time = began};
    LogStream stream = TG_TRY(LogStream::open(address, {point.file}));
    bool is_between_events = point.offset == LogPoint::first_event;
    while (const auto header = EventHeader::of(TG_TRY(stream.next()))) {
      if (header->end == 0) continue;  // The server has made it up.
      const uint64_t start = header->end - header->size;
      if (start > point.offset) break;
      is_between_events = is_between_events || start == point.offset || header->end == point.offset;
      constexpr std::array beginnings{EventType::gtid, EventType::anonymous_gtid, EventType::tagged_gtid,
                                      EventType::mariadb_gtid};
      if (std::ranges::contains(beginnings, header->type)) position.point.offset = start;
      if (header->type == EventType::commit && header->end <= point.offset) position.point.offset = header->end;
      if (header->type == EventType::rotate || header->type == EventType::stop) break;
    }
    return is_between_events ? Result<LogPosition>(position) : fail("no event starts there");
  };
  return within("the binary log cannot be read from " + printable(point.text()), find(),
                "it is purged, or another server's: take the table out of the state file, and it is copied whole");
}

Result<LogStream> LogStream::open(const Address& address, const LogPoint& from) {
  Session session = TG_TRY(Connection::open(address));
  // These say that we know of checksums and of MariaDB's own events. With NONE, the one event that the server makes
  // up before the first of a file has no checksum.
  TG_TRY(session->execute(
      "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4"));
  // The server takes offsets of 32 bits. Beyond those the file is read from its start.
  const uint64_t offset = from.offset > UINT32_MAX ? LogPoint::first_event : from.offset;
  constexpr unsigned stop_at_end = 1;
  TG_TRY(session->send(Connection::Command::dump_log, as_little_endian(offset, 4) + as_little_endian(stop_at_end, 2) +
                                                          as_little_endian(0, 4) + from.file));
  return LogStream(std::move(session));
}

Result<std::string_view> LogStream::next() {
  Result<std::string_view> packet = session_->packet();
  if (!packet) [[unlikely]] {
    return with_grant(*session_, std::move(packet));
  }
  return is_end(*packet) ? "" : packet->substr(1);
}

}  // namespace tidegate::mysql
