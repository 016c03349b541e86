#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

// How ledgers are stored: a line with a mark, a version, and the size and digest of the text, and then one zstd frame.
namespace tidegate {

Result<std::string> pack(std::string_view mark, int version, std::string_view text);

// ErrorKind::damaged unless `bytes` are whole. Refuses a version newer than `known`.
Result<std::string> unpack(std::string_view mark, int known, std::string_view bytes);

}  // namespace tidegate
