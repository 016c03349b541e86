#include "sources/postgres/connection.h"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/interrupt.h"

namespace tidegate::postgres {
namespace {

constexpr int oldest_server = 120000;

using OwnedResult = std::unique_ptr<PGresult, decltype(&PQclear)>;

// libpq's messages run over several lines, and repeat themselves for each address or TLS mode tried.
std::string one_line(std::string_view message) {
  Names lines;
  for (const std::string_view line : split(trim(message), '\n')) {
    const std::string text = printable(trim(line));
    if (!std::ranges::contains(lines, text)) lines.push_back(text);
  }
  return join(lines, "; ");
}

std::unexpected<Error> server_error(const PGresult& result) {
  const auto field = [&](int code) {
    const char* text = PQresultErrorField(&result, code);
    return std::string(text != nullptr ? text : "");
  };
  const std::string state = field(PG_DIAG_SQLSTATE);
  const std::string message = "Postgres says: " + one_line(field(PG_DIAG_MESSAGE_PRIMARY));
  if (state == "55P03") {
    return fail(ErrorKind::conflict, message,
                "another session holds or awaits an exclusive lock on the table: run again when it is done");
  }
  if (state == "55006")
    return fail(ErrorKind::conflict, message, "stop the other run, or whatever else reads the slot");
  if (state == "42501") return fail(message, "grant this user USAGE on the schema and SELECT on the table");
  if (state == "22P05")
    return fail(message, "mend the row, or read that column through a view that converts it to bytea");
  const std::string hint = one_line(field(PG_DIAG_MESSAGE_HINT));
  return fail(message, hint.empty() ? "nothing was lost: mend the cause, then run again" : hint);
}

void append_rows(const PGresult& result, Rows& rows) {
  for (int row = 0; row < PQntuples(&result); ++row) {
    Row& values = rows.emplace_back(PQnfields(&result));
    for (int column = 0; column < PQnfields(&result); ++column) {
      if (PQgetisnull(&result, row, column) == 0) values[column] = PQgetvalue(&result, row, column);
    }
  }
}

std::string transaction_start(Pool::Isolation isolation, int server_version) {
  // The first line fixes the text form of values; the second lifts limits that a long read would run into.
  return fmt::format(
      "BEGIN ISOLATION LEVEL {} READ ONLY;"
      "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;"
      "SET LOCAL bytea_output = hex;"
      "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; {}"
      "SET LOCAL jit = off; SET LOCAL lock_timeout = '20s'",
      isolation == Pool::Isolation::read_committed ? "READ COMMITTED" : "REPEATABLE READ",
      server_version >= 170000 ? "SET LOCAL transaction_timeout = 0;" : "");
}

}  // namespace

Result<std::unique_ptr<Connection>> Connection::open(const Address& address) {
  TG_TRY(check_interrupt());
  std::vector<const char*> keywords;
  std::vector<const char*> values;
  for (const auto& [keyword, value] : address.settings) {
    keywords.push_back(keyword.c_str());
    values.push_back(value.c_str());
  }
  keywords.push_back(nullptr);
  values.push_back(nullptr);

  std::unique_ptr<Connection> connection(new Connection(PQconnectdbParams(keywords.data(), values.data(), 0)));
  PGconn* handle = connection->handle_;
  if (PQstatus(handle) != CONNECTION_OK) {
    const bool asked_for_password = PQconnectionUsedPassword(handle) != 0 || PQconnectionNeedsPassword(handle) != 0;
    return fail("cannot connect to Postgres: " + one_line(PQerrorMessage(handle)),
                asked_for_password ? "check the user, password and database in the pipeline's source, or PGPASSWORD"
                                   : "check the host, port, database, user and sslmode, and that the server is up");
  }
  if (connection->server_version() < oldest_server) {
    return fail(fmt::format("this server is Postgres {}", PQparameterStatus(handle, "server_version")),
                "tidegate reads Postgres 12 and later");
  }
  // Notices are chatter such as "identifier will be truncated". Anything that matters comes as an error.
  PQsetNoticeProcessor(handle, [](void*, const char*) {}, nullptr);
  // Checking such text ourselves lets us name the row and column of a bad byte.
  if (connection->sends_raw_text() && PQsetClientEncoding(handle, "SQL_ASCII") != 0) return connection->lost();
  return connection;
}

Connection::Connection(pg_conn* handle) : handle_(handle), message_(nullptr, PQfreemem) {}

Connection::~Connection() {
  // A statement that sends nothing for a long time would not notice that we have gone.
  if (PQtransactionStatus(handle_) == PQTRANS_ACTIVE && interrupting_signal() != 0) {
    const std::unique_ptr<PGcancelConn, decltype(&PQcancelFinish)> cancel(PQcancelCreate(handle_), PQcancelFinish);
    PQcancelBlocking(cancel.get());
  }
  PQfinish(handle_);
}

int Connection::server_version() const { return PQserverVersion(handle_); }

int Connection::pid() const { return PQbackendPID(handle_); }

std::string Connection::database() const { return PQdb(handle_); }

bool Connection::sends_raw_text() const {
  const char* encoding = PQparameterStatus(handle_, "server_encoding");
  return encoding != nullptr && encoding == std::string_view("SQL_ASCII");
}

std::unexpected<Error> Connection::lost() const {
  return fail(ErrorKind::unavailable, "lost the connection to Postgres: " + one_line(PQerrorMessage(handle_)),
              "nothing was lost: run again once the server can be reached");
}

Result<void> Connection::await_input() {
  pollfd socket{.fd = PQsocket(handle_), .events = POLLIN};
  do {
    TG_TRY(check_interrupt());
  } while (socket.fd >= 0 && ::poll(&socket, 1, 100) == 0);
  if (PQconsumeInput(handle_) == 0) return lost();
  return {};
}

// Reads to the end of the statements sent, or to the start of a COPY.
Result<Rows> Connection::results() {
  Result<Rows> outcome;
  while (true) {
    while (PQisBusy(handle_) != 0) {
      // A server that ends our session says why first, and that is the better message.
      if (Result<void> input = await_input(); !input) return std::unexpected(outcome ? input.error() : outcome.error());
    }
    const OwnedResult result(PQgetResult(handle_), PQclear);
    const ExecStatusType status = PQresultStatus(result.get());
    if (!result || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) return outcome;
    if (!outcome) continue;
    if (status != PGRES_FATAL_ERROR) {
      append_rows(*result, *outcome);
    } else {
      outcome = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE) != nullptr ? server_error(*result) : lost();
    }
  }
}

Result<Rows> Connection::commands(const std::string& sql) {
  if (PQsendQuery(handle_, sql.c_str()) == 0) return lost();
  return results();
}

Result<void> Connection::script(const std::string& sql) {
  TG_TRY(commands(sql));
  return {};
}

Result<void> Connection::send(const std::string& sql, const Names& parameters) {
  std::vector<const char*> values;
  for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
  const int count = static_cast<int>(values.size());
  if (PQsendQueryParams(handle_, sql.c_str(), count, nullptr, values.data(), nullptr, nullptr, 0) == 0) return lost();
  return {};
}

Result<Rows> Connection::query(const std::string& sql, const Names& parameters) {
  TG_TRY(send(sql, parameters));
  return results();
}

Result<Row> Connection::one_row(const std::string& sql, const Names& parameters) {
  Rows rows = TG_TRY(query(sql, parameters));
  if (rows.empty()) return fail(ErrorKind::conflict, "the table vanished while it was being read", "run again");
  return std::move(rows[0]);
}

Result<void> Connection::copy_out(const std::string& sql, const std::function<Result<void>(std::string_view)>& take) {
  TG_TRY(query(sql));
  while (true) {
    char* data = nullptr;
    const int size = PQgetCopyData(handle_, &data, /*async=*/1);
    const std::unique_ptr<char, decltype(&PQfreemem)> owned(data, PQfreemem);
    if (size == -1) break;
    if (size < 0) return lost();
    TG_TRY(size == 0 ? await_input() : take({data, static_cast<size_t>(size)}));
  }
  TG_TRY(results());
  return {};
}

Result<std::optional<std::string_view>> Connection::copy_data(Micros patience) {
  while (true) {
    char* data = nullptr;
    const int size = PQgetCopyData(handle_, &data, /*async=*/1);
    message_.reset(data);
    if (size > 0) return std::string_view(data, size);
    if (size == -1) TG_TRY(results());
    if (size < 0) return fail("Postgres ended the stream", "nothing was lost: run again once the server is up");
    TG_TRY(check_interrupt());
    // The server sends each change by itself, and waking us for every one would cost it more than decoding does.
    std::this_thread::sleep_for(std::chrono::microseconds(500));
    pollfd socket{.fd = PQsocket(handle_), .events = POLLIN};
    if (socket.fd >= 0 && ::poll(&socket, 1, static_cast<int>(patience / 1000)) == 0) return std::nullopt;
    if (PQconsumeInput(handle_) == 0) return lost();
  }
}

Result<void> Connection::send_copy_data(std::string_view message) {
  if (PQputCopyData(handle_, message.data(), static_cast<int>(message.size())) != 1 || PQflush(handle_) != 0) {
    return lost();
  }
  return {};
}

Result<Pool::Transaction> Pool::begin(Isolation isolation) {
  Transaction connection;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  // A session may have been closed while it sat idle. A new one reports whatever is really wrong.
  if (connection && connection->script(transaction_start(isolation, connection->server_version()))) return connection;
  connection = TG_TRY(Connection::open(address_));
  TG_TRY(connection->script(transaction_start(isolation, connection->server_version())));
  return connection;
}

Result<void> Pool::finish(Transaction transaction) {
  TG_TRY(transaction->script("COMMIT"));
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(transaction));
  return {};
}

}  // namespace tidegate::postgres
