#pragma once

#include <optional>
#include <string>

#include "sources/source.h"

namespace tidegate::mysql {

// As the mysql client's --ssl-mode.
enum class TlsMode { disabled, preferred, required, verify_ca, verify_identity };

// Where and how to connect. No option file is read.
struct Address {
  std::string host = "localhost";
  unsigned port = 3306;
  std::string socket;  // If set, it is used in place of those two.
  std::string user;
  std::optional<std::string> password;  // Without one, MYSQL_PWD holds.
  std::string database;
  Names schemas;  // Where to look for "every table", if not in `database`.
  TlsMode tls = TlsMode::preferred;
  std::string tls_ca;
  std::string tls_certificate;
  std::string tls_key;
  int64_t connect_seconds = 15;

  // Its failures never repeat the URL or a value.
  static Result<Address> from_spec(const SourceSpec& spec);
};

}  // namespace tidegate::mysql
