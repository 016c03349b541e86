// The floors that MySQL's loads are measured against. Both throw away what they read, and print how much that was.
//
//   mysql_floor PORT rows              two clients at once, each for half the ids of shop.orders: the rows
//   mysql_floor PORT log FILE OFFSET   one client, for the binary log from there to its end: the bytes
//
// They log in as `reader`, with the password in MYSQL_PWD, and use the protocols that tidegate does.

#include <mysql.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>

namespace {

using Connection = std::unique_ptr<MYSQL, decltype(&mysql_close)>;

void expect(bool succeeded, MYSQL* handle) {
  if (succeeded) return;
  std::fprintf(stderr, "%s\n", mysql_error(handle));
  std::_Exit(1);
}

Connection connect(const char* port, const char* settings) {
  Connection connection(mysql_init(nullptr), mysql_close);
  MYSQL* handle = connection.get();
  const my_bool no = 0;
  mysql_optionsv(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &no);
  const auto number = static_cast<unsigned>(std::strtoul(port, nullptr, 10));
  expect(mysql_real_connect(handle, "127.0.0.1", "reader", nullptr, "shop", number, nullptr, 0) != nullptr, handle);
  expect(mysql_query(handle, settings) == 0, handle);
  return connection;
}

void send(MYSQL* handle, enum_server_command command, const std::string& body) {
  expect(handle->methods->db_command(handle, command, body.data(), body.size(), 1, nullptr) == 0, handle);
}

struct Drained {
  long packets = 0;
  long bytes = 0;
};

// Reads up to the packet that ends a list.
Drained drain(MYSQL* handle) {
  for (Drained drained;; ++drained.packets) {
    const unsigned long size = mysql_net_read_packet(handle);
    expect(size != packet_error, handle);
    if (size < 9 && handle->net.read_pos[0] == 0xFE) return drained;
    drained.bytes += static_cast<long>(size);
  }
}

long drain_rows(const char* port, const char* relation) {
  const Connection connection = connect(port, "SET character_set_results = NULL, time_zone = '+00:00'");
  MYSQL* handle = connection.get();
  expect(mysql_query(handle, "SET @middle = (SELECT (MIN(id) + MAX(id)) DIV 2 FROM orders)") == 0, handle);
  send(handle, COM_STMT_PREPARE, std::string("SELECT * FROM orders WHERE id ") + relation + " @middle");
  expect(mysql_net_read_packet(handle) != packet_error, handle);
  const std::string statement(handle->net.read_pos + 1, handle->net.read_pos + 5);
  drain(handle);
  send(handle, COM_STMT_EXECUTE, statement + std::string("\0\1\0\0\0", 5));
  drain(handle);
  return drain(handle).packets;
}

long drain_log(const char* port, const char* file, const char* offset) {
  const Connection connection = connect(port, "SET @source_binlog_checksum = 'NONE'");
  const auto start = static_cast<uint32_t>(std::strtoul(offset, nullptr, 10));
  send(connection.get(), COM_BINLOG_DUMP,
       std::string(reinterpret_cast<const char*>(&start), 4) + std::string("\1\0\0\0\0\0", 6) + file);
  return drain(connection.get()).bytes;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 5) {
    std::fputs("usage: mysql_floor PORT rows, or mysql_floor PORT log FILE OFFSET\n", stderr);
    return 2;
  }
  if (mysql_library_init(0, nullptr, nullptr) != 0) return 1;
  std::atomic<long> total{0};
  if (argc == 5) {
    total = drain_log(argv[1], argv[3], argv[4]);
  } else {
    const std::jthread first([&] { total += drain_rows(argv[1], "<="); });
    const std::jthread second([&] { total += drain_rows(argv[1], ">"); });
  }
  std::printf("%ld\n", total.load());
}
