#pragma once

#include "sources/mysql/catalog.h"
#include "sources/mysql/log_position.h"

// What the server says of its binary log.
namespace tidegate::mysql {

struct LogSettings {
  std::string server;  // As in LogPosition.
  bool is_on = false;
  std::string format;
  bool has_gtids = false;
  bool folds_case = false;        // Of the names of tables.
  bool omits_replicated = false;  // It is a replica, and does not log what it is sent.
  bool logs_cascades = false;
  Names thrifty;  // For each setting that makes tables be copied again: the statement that ends it.
};

struct LogEnd {
  LogPoint point;
  GtidSet executed;  // MySQL's. A transaction that has not finished committing may be missing.
  Names only_schemas;
  Names ignored_schemas;

  bool has(const std::string& schema) const;
};

struct LogFile {
  std::string name;
  uint64_t size = 0;
};

Result<LogSettings> log_settings(Connection& connection);
Result<LogEnd> log_end(Connection& connection);
Result<std::vector<LogFile>> log_files(Connection& connection);  // Oldest first.

// The transactions that came before `file`.
Result<GtidSet> gtids_before(Connection& connection, const std::string& file);

// "SET PERSIST <assignment>", or what MariaDB has for it.
std::string set_statement(const Connection& connection, std::string_view assignment);

// Fails unless the log has every change to rows.
Result<void> check_log(Connection& connection, const LogSettings& settings);

// Fails unless the log can keep a copy of this table exact. Returns warnings.
Result<Names> check_logged_table(Connection& connection, const LogSettings& settings, const LogEnd& end,
                                 const TableSpec& spec, const MysqlTable& table, const Names& key);

// The position of a copy of `table` that was taken at `at`.
Result<LogPosition> position_of_copy(Connection& connection, const Address& address, const LogSettings& settings,
                                     const LogEnd& at, const MysqlTable& table);

// The point and file time of the last place between two transactions that is not after `point`, which another tool
// may have saved in the middle of one.
Result<LogPosition> position_before(const Address& address, const LogPoint& point);

// The events from a point on, over a connection of its own. It takes no server id, so it displaces no replica.
class LogStream {
 public:
  static Result<LogStream> open(const Address& address, const LogPoint& from);

  // An event lasts until the next call. Empty once the server has sent all that it has.
  Result<std::string_view> next();
  void hang_up() { session_->hang_up(); }

 private:
  explicit LogStream(Session session) : session_(std::move(session)) {}

  Session session_;
};

}  // namespace tidegate::mysql
