#pragma once

#include <string>

#include "base/error.h"

namespace tidegate {

// A settings file of at most 8 MiB as UTF-8 with "\n" line ends, however an editor saved it: with or without a
// byte-order mark, as UTF-16 or Windows-1252, or with CRLF or CR. `shown` is its name in messages.
Result<std::string> read_text_file(const std::string& path, const std::string& shown);

}  // namespace tidegate
