#pragma once

#include "sources/files/file_reader.h"

namespace tidegate {

std::unique_ptr<FileReader> open_csv(FileBytes file, const TableSpec& spec);

}  // namespace tidegate
