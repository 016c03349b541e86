#pragma once

#include "sources/files/file_reader.h"

namespace tidegate {

// Objects one after another, as in JSON Lines, or one list of them.
std::unique_ptr<FileReader> open_json(FileBytes file, const TableSpec& spec);

}  // namespace tidegate
