#pragma once

#include <mutex>

#include "sources/cursor.h"
#include "sources/mysql/catalog.h"

namespace tidegate::mysql {

std::optional<CursorKind> cursor_kind(const ColumnType& type);
std::string cursor_literal(CursorKind kind, int64_t value);
Result<SourceClock> read_clock(Connection& connection);

// The condition for NULL, and for the zero date, which is NULL in the lake.
std::string has_no_value(const std::string& column, CursorKind kind);

// Lists the server's open transactions. INNODB_TRX is a cache that is refreshed only once nobody has read it for a
// tenth of a second, so tables that are planned at once must take turns. Threads may share it.
class TransactionLister {
 public:
  // As they were at some moment after the call began. Nothing if this user may not see them.
  Result<std::optional<OpenTransactions>> list(Connection& connection);

 private:
  std::mutex mutex_;
  Micros asked_at_ = 0;  // These three are of the last listing.
  Micros answered_at_ = 0;
  OpenTransactions open_;
};

Result<CursorStep> step_mysql_cursor(Connection& connection, TransactionLister& lister, const PlanRequest& request,
                                     const MysqlTable& table, const Selection& selection);

// The condition for the rows that `step` reads.
std::string changed_rows(const CursorStep& step, const MysqlTable& table, const Selection& selection);

// As plan_window.
Result<std::string> window_rows(Connection& connection, const PlanRequest& request, const MysqlTable& table,
                                const Selection& selection, Plan& plan);

}  // namespace tidegate::mysql
