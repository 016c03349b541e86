#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "sources/postgres/address.h"
#include "sources/text_rows.h"

struct pg_conn;

namespace tidegate::postgres {

using Row = TextRow;
using Rows = std::vector<Row>;

// One session, for one thread at a time. Once it is open, every wait for the server ends when the process is
// interrupted. A lock that was not had in time, or a replication slot that is in use, is ErrorKind::conflict.
class Connection {
 public:
  static Result<std::unique_ptr<Connection>> open(const Address& address);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  int server_version() const;  // As 180006.

  int pid() const;
  std::string database() const;

  // Whether the server stores text without knowing its encoding, and so sends it unchecked.
  bool sends_raw_text() const;

  // Several statements of our own. A replication session takes no others.
  Result<Rows> commands(const std::string& sql);
  Result<void> script(const std::string& sql);

  // Exactly one statement, whatever text of the user's is in it.
  Result<Rows> query(const std::string& sql, const Names& parameters = {});
  Result<Row> one_row(const std::string& sql, const Names& parameters = {});

  // Runs a COPY ... TO STDOUT, and calls `take` with each message.
  Result<void> copy_out(const std::string& sql, const std::function<Result<void>(std::string_view)>& take);

  // For a stream that has been started. A message lasts until the next call, and there is none if `patience` ran out.
  Result<std::optional<std::string_view>> copy_data(Micros patience);
  Result<void> send_copy_data(std::string_view message);

 private:
  explicit Connection(pg_conn* handle);

  Result<void> send(const std::string& sql, const Names& parameters);
  Result<void> await_input();
  Result<Rows> results();
  std::unexpected<Error> lost() const;

  pg_conn* handle_;
  std::unique_ptr<char, void (*)(void*)> message_;
};

// Lends out sessions inside read-only transactions. Settings last only as long as the transaction, which keeps us
// a good guest of connection poolers. Threads may share it.
class Pool {
 public:
  enum class Isolation { read_committed, repeatable_read };

  // Dropping one without `finish` closes its session, which rolls it back.
  using Transaction = std::unique_ptr<Connection>;

  explicit Pool(Address address) : address_(std::move(address)) {}

  const Address& address() const { return address_; }
  Result<Transaction> begin(Isolation isolation);
  Result<void> finish(Transaction transaction);

 private:
  Address address_;
  std::mutex mutex_;
  std::vector<Transaction> idle_;
};

}  // namespace tidegate::postgres
