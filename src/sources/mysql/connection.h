#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "sources/mysql/address.h"
#include "sources/text_rows.h"

struct st_mysql;  // NOLINT(readability-identifier-naming)

namespace tidegate::mysql {

using Row = TextRow;
using Rows = std::vector<Row>;

std::string quoted_name(std::string_view name);
std::string quoted_text(std::string_view text);

// One read-only session in UTC, for one thread at a time. Text arrives in the character set that it is stored in.
// Every wait for the server ends when the process is interrupted. A lock that was not had within a second is
// ErrorKind::conflict, a missing privilege `denied`, and a broken connection `unavailable`.
class Connection {
 public:
  enum class Command { dump_log = 0x12, prepare = 0x16, execute = 0x17, close_statement = 0x19 };

  static Result<std::unique_ptr<Connection>> open(const Address& address);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  bool is_mariadb() const { return is_mariadb_; }
  int server_version() const;  // As 90600.
  bool is_alive();

  // Our account, as GRANT names it.
  const std::string& account() const { return account_; }

  // Exactly one statement, whatever text of the user's is in it.
  Result<Rows> query(const std::string& sql);
  Result<void> execute(const std::string& sql);
  Result<Row> one_row(const std::string& sql);

  // Those of `names` that a SHOW VARIABLES or SHOW STATUS has, by their names in lower case.
  Result<std::map<std::string, std::string>> show(std::string_view what, const Names& names);

  // For exchanges that we decode ourselves. A packet lasts until the next call, and is never empty.
  Result<void> send(Command command, std::string_view body);
  Result<std::string_view> packet();

  // Ends another thread's wait for a packet, and the session with it.
  void hang_up() const;

 private:
  explicit Connection(st_mysql* handle) : handle_(handle) {}

  Result<void> connect(const Address& address);
  Result<void> set_up();
  std::unexpected<Error> failure() const;

  st_mysql* handle_;
  Descriptor socket_;  // Our own, since the library closes its one when it meets an error.
  bool is_mariadb_ = false;
  std::string account_;
};

// Whether `packet` is the one that ends a list of columns, rows or events.
inline bool is_end(std::string_view packet) { return packet[0] == '\xFE' && packet.size() < 9; }

using Session = std::unique_ptr<Connection>;

// Lends out sessions. Dropping one closes it, which ends its transaction and its locks. Threads may share the pool.
class Pool {
 public:
  explicit Pool(Address address) : address_(std::move(address)) {}

  const Address& address() const { return address_; }
  Result<Session> borrow();
  void give_back(Session session);  // It must be outside any transaction.

 private:
  Address address_;
  std::mutex mutex_;
  std::vector<Session> idle_;
};

}  // namespace tidegate::mysql
