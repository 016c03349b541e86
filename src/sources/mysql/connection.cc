#include "sources/mysql/connection.h"

#include <errmsg.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <mysql.h>
#include <mysqld_error.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <cerrno>

#include "base/installation.h"
#include "base/interrupt.h"

namespace tidegate::mysql {
namespace {

// The client library's callbacks take no context of ours.
struct Handshake {
  MYSQL* handle = nullptr;
  Micros deadline = 0;
  bool checks_authority = false;
  bool distrusted = false;
};
thread_local Handshake* handshake = nullptr;

// Stands in for the library's own wait. Only a handshake has a time limit.
int await_socket(my_socket socket, my_bool reads, int /*timeout*/) {
  pollfd wanted{.fd = socket, .events = static_cast<short>(reads != 0 ? POLLIN : POLLOUT)};
  while (interrupting_signal() == 0 && (handshake == nullptr || steady_now() < handshake->deadline)) {
    const int ready = ::poll(&wanted, 1, 100);
    if (ready > 0 || (ready < 0 && errno != EINTR)) return ready;
  }
  errno = ETIMEDOUT;
  return 0;
}

// The library insists on TLS only if it also verifies the certificate and its name. This takes the place of that
// verification for the modes between, and goes by what the TLS library has found.
int judge_certificate(void* /*tls*/, unsigned /*checks*/) {
  auto& faults = handshake->handle->net.tls_verify_status;
  handshake->distrusted = handshake->checks_authority && faults != 0;
  if (!handshake->distrusted) faults = 0;
  return handshake->distrusted ? 1 : 0;
}

void set_options(MYSQL* handle, const Address& address) {
  const unsigned no = 0;
  const unsigned protocol = address.socket.empty() ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
  const auto seconds = static_cast<unsigned>(address.connect_seconds);
  const size_t largest_packet = (size_t{1} << 30) + (size_t{1} << 20);
  mysql_optionsv(handle, MYSQL_OPT_LOCAL_INFILE, &no);
  mysql_optionsv(handle, MYSQL_OPT_PROTOCOL, &protocol);
  mysql_optionsv(handle, MYSQL_OPT_CONNECT_TIMEOUT, &seconds);
  mysql_optionsv(handle, MYSQL_OPT_MAX_ALLOWED_PACKET, &largest_packet);
  mysql_optionsv(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  mysql_optionsv(handle, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "tidegate");
  mysql_optionsv(handle, MYSQL_PLUGIN_DIR, installed_path("lib/mariadb/plugin").c_str());
  mysql_optionsv(handle, MARIADB_OPT_IO_WAIT, await_socket);
  // A server that has not proved who it is may not ask for the password in clear text.
  const std::string methods = "mysql_native_password,caching_sha2_password,sha256_password,client_ed25519,parsec";
  mysql_optionsv(handle, MARIADB_OPT_RESTRICTED_AUTH,
                 (methods + (address.tls >= TlsMode::verify_ca ? ",mysql_clear_password,dialog" : "")).c_str());

  const auto offers = static_cast<my_bool>(address.tls != TlsMode::disabled);
  const auto insists = static_cast<my_bool>(address.tls >= TlsMode::required);
  mysql_optionsv(handle, MYSQL_OPT_SSL_ENFORCE, &offers);
  mysql_optionsv(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &insists);
  if (address.tls == TlsMode::disabled) return;
  if (address.tls != TlsMode::verify_identity) {
    mysql_optionsv(handle, MARIADB_OPT_TLS_VERIFICATION_CALLBACK, judge_certificate);
  }
  if (!address.tls_ca.empty()) mysql_optionsv(handle, MYSQL_OPT_SSL_CA, address.tls_ca.c_str());
  if (!address.tls_certificate.empty()) mysql_optionsv(handle, MYSQL_OPT_SSL_CERT, address.tls_certificate.c_str());
  if (!address.tls_key.empty()) mysql_optionsv(handle, MYSQL_OPT_SSL_KEY, address.tls_key.c_str());
}

// Keepalives turn a server that has vanished into an error within two minutes. A local socket has none.
void tune_socket(int socket) {
  const auto set = [&](int level, int option, int value) { ::setsockopt(socket, level, option, &value, sizeof value); };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 6);
  // Else TLS would wait in read(2), not in await_socket.
  ::fcntl(socket, F_SETFL, ::fcntl(socket, F_GETFL) | O_NONBLOCK);
}

bool is_broken_connection(unsigned code) {
  constexpr unsigned killed_on_mariadb = 1927;
  constexpr unsigned idle_too_long = 4031;
  return code == CR_SERVER_GONE_ERROR || code == CR_SERVER_LOST || code == CR_CONNECTION_ERROR ||
         code == CR_CONN_HOST_ERROR || code == CR_UNKNOWN_HOST || code == ER_SERVER_SHUTDOWN ||
         code == ER_CON_COUNT_ERROR || code == killed_on_mariadb || code == idle_too_long ||
         (code >= ER_NET_READ_ERROR && code <= ER_NET_WRITE_INTERRUPTED) ||
         (code >= CR_ERR_NET_READ && code <= CR_ERR_NET_WRITE);
}

}  // namespace

std::string quoted_name(std::string_view name) { return enclose(name, '`'); }

std::string quoted_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '\\' ? 2 : 1, c);
  return enclose(escaped, '\'');
}

Result<Session> Connection::open(const Address& address) {
  TG_TRY(check_interrupt());
  static const int unready = mysql_library_init(0, nullptr, nullptr);
  Session connection(new Connection(unready == 0 ? mysql_init(nullptr) : nullptr));
  if (connection->handle_ == nullptr) return fail("the MySQL client library did not start", "check the free memory");
  TG_TRY(connection->connect(address));
  connection->socket_ = Descriptor(::fcntl(mysql_get_socket(connection->handle_), F_DUPFD_CLOEXEC, 0));
  if (!connection->socket_.is_open()) return fail("too many files are open to connect to MySQL", "raise `ulimit -n`");
  TG_TRY(connection->set_up());
  return connection;
}

Result<void> Connection::connect(const Address& address) {
  set_options(handle_, address);
  Handshake state{handle_, steady_now() + address.connect_seconds * one_second, address.tls == TlsMode::verify_ca};
  const auto unless_empty = [](const std::string& text) { return text.empty() ? nullptr : text.c_str(); };
  handshake = &state;
  const MYSQL* connected =
      mysql_real_connect(handle_, address.socket.empty() ? address.host.c_str() : "localhost",
                         unless_empty(address.user), address.password ? address.password->c_str() : nullptr,
                         unless_empty(address.database), address.port, unless_empty(address.socket), 0);
  handshake = nullptr;
  TG_TRY(check_interrupt());
  const char* tls_hint = "check ssl_mode, ssl_ca, ssl_cert and ssl_key, and that the server has TLS";
  if (state.distrusted) {
    return fail("cannot connect to MySQL: its certificate is out of date, or not signed by ssl_ca", tls_hint);
  }
  if (connected == nullptr) {
    const unsigned code = mysql_errno(handle_);
    const std::string message = "cannot connect to MySQL: " + printable(mysql_error(handle_));
    if (code == CR_SSL_CONNECTION_ERROR) return fail(message, tls_hint);
    if (code == ER_USER_LIMIT_REACHED || code == ER_TOO_MANY_USER_CONNECTIONS) {
      return fail(message, "run with fewer --threads, or allow this user more connections");
    }
    if (is_broken_connection(code)) {
      return fail(ErrorKind::unavailable, message, "check the host and port, and that the server is up");
    }
    return fail(message, "check the user, password, database and ssl_mode in the pipeline's source, or MYSQL_PWD");
  }
  if (address.tls >= TlsMode::required && mysql_get_ssl_cipher(handle_) == nullptr) {
    return fail("cannot connect to MySQL: TLS is required, but the server does not offer it", tls_hint);
  }
  tune_socket(mysql_get_socket(handle_));
  return {};
}

Result<void> Connection::set_up() {
  is_mariadb_ = mariadb_connection(handle_) != 0;
  if (server_version() < (is_mariadb_ ? 100300 : 80000)) {
    return fail("this server's version is " + printable(mysql_get_server_info(handle_)),
                "tidegate reads MySQL 8.0, MariaDB 10.3 and later");
  }
  // The first two lines fix what values and statements mean; the rest lift limits that a long read would run into.
  // Others queue behind a session that waits for a lock, so we never wait long.
  TG_TRY(execute(fmt::format(
      "SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', sql_mode = '', sql_auto_is_null = 0, "
      "autocommit = 1, completion_type = 0, sql_quote_show_create = 1, lock_wait_timeout = 1, "
      "sql_select_limit = 18446744073709551615, sql_big_selects = 1, net_write_timeout = 86400, "
      "wait_timeout = 604800, {}",
      is_mariadb_ ? "max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0"
                  : "max_execution_time = 0, information_schema_stats_expiry = 0")));
  TG_TRY(execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"));
  const std::string user = TG_TRY(one_row("SELECT CURRENT_USER()"))[0].value_or("");
  const size_t at = std::min(user.rfind('@'), user.size());
  account_ = printable(quoted_text(user.substr(0, at)) + "@" + quoted_text(user.substr(std::min(at + 1, user.size()))));
  return {};
}

Connection::~Connection() { mysql_close(handle_); }

int Connection::server_version() const { return static_cast<int>(mysql_get_server_version(handle_)); }

bool Connection::is_alive() { return mysql_ping(handle_) == 0; }

std::unexpected<Error> Connection::failure() const {
  if (const Result<void> running = check_interrupt(); !running) return std::unexpected(running.error());
  const unsigned code = mysql_errno(handle_);
  const std::string server = is_mariadb_ ? "MariaDB" : "MySQL";
  const std::string words = printable(mysql_error(handle_));
  if (code == 0 || code == CR_SSL_CONNECTION_ERROR || is_broken_connection(code)) {
    return fail(ErrorKind::unavailable, fmt::format("lost the connection to {}: {}", server, words),
                "nothing was lost: run again once the server can be reached");
  }
  const std::string message = fmt::format("{} says: {}", server, words);
  constexpr unsigned cannot_convert_string = 3854;
  switch (code) {
    case cannot_convert_string:  // Its list of transactions fails while one runs a statement with an emoji in it.
      return fail(ErrorKind::conflict, "MySQL cannot show some text in its catalog's character set",
                  "nothing was lost: run again once the statements that are running have ended");
    case ER_LOCK_WAIT_TIMEOUT:
    case ER_LOCK_DEADLOCK:
    case ER_TABLE_DEF_CHANGED:
      return fail(ErrorKind::conflict, message,
                  "another session is altering the table, or has locked it: run again when it is done");
    case ER_ACCESS_DENIED_ERROR:
    case ER_DBACCESS_DENIED_ERROR:
    case ER_TABLEACCESS_DENIED_ERROR:
    case ER_COLUMNACCESS_DENIED_ERROR:
    case ER_SPECIFIC_ACCESS_DENIED_ERROR:
      return fail(ErrorKind::denied, message, fmt::format("grant {} SELECT on the table", account_));
    default: return fail(message, "nothing was lost: mend the cause, then run again");
  }
}

Result<Rows> Connection::query(const std::string& sql) {
  if (mysql_real_query(handle_, sql.data(), sql.size()) != 0) return failure();
  Rows rows;
  const unsigned width = mysql_field_count(handle_);
  if (width == 0) return rows;
  const std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)> result(mysql_store_result(handle_), mysql_free_result);
  if (!result) return failure();
  while (char** fields = mysql_fetch_row(result.get())) {
    const unsigned long* lengths = mysql_fetch_lengths(result.get());
    Row& row = rows.emplace_back(width);
    for (unsigned i = 0; i < width; ++i) {
      if (fields[i] != nullptr) row[i].emplace(fields[i], lengths[i]);
    }
  }
  return rows;
}

Result<void> Connection::execute(const std::string& sql) {
  TG_TRY(query(sql));
  return {};
}

Result<Row> Connection::one_row(const std::string& sql) {
  Rows rows = TG_TRY(query(sql));
  if (rows.empty()) return fail(ErrorKind::conflict, "the table vanished while it was being read", "run again");
  return std::move(rows[0]);
}

Result<std::map<std::string, std::string>> Connection::show(std::string_view what, const Names& names) {
  std::map<std::string, std::string> values;
  for (const Row& row :
       TG_TRY(query(fmt::format("SHOW {} WHERE Variable_name IN ('{}')", what, join(names, "', '"))))) {
    values[lower(row.at(0).value_or(""))] = row.at(1).value_or("");
  }
  return values;
}

Result<void> Connection::send(Command command, std::string_view body) {
  const auto code = static_cast<enum_server_command>(command);
  if (handle_->methods->db_command(handle_, code, body.data(), body.size(), /*skip_check=*/1, nullptr) != 0) {
    return failure();
  }
  return {};
}

Result<std::string_view> Connection::packet() {
  const unsigned long size = mysql_net_read_packet(handle_);
  if (size == 0 || size == packet_error) [[unlikely]] {
    return failure();
  }
  return std::string_view(reinterpret_cast<const char*>(handle_->net.read_pos), size);
}

void Connection::hang_up() const { ::shutdown(socket_.number(), SHUT_RDWR); }

Result<Session> Pool::borrow() {
  Session session;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    session = std::move(idle_.back());
    idle_.pop_back();
  }
  // A session may have been closed while it sat idle. A new one reports whatever is really wrong.
  if (session && session->is_alive()) return session;
  return Connection::open(address_);
}

void Pool::give_back(Session session) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(session));
}

}  // namespace tidegate::mysql
