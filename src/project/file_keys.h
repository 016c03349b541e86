#pragma once

#include "project/setting.h"
#include "sources/files/file_settings.h"

namespace tidegate {

// The keys of a table that say which files it has and how they are written.
const Names& file_keys();
Result<FileSettings> parse_file_keys(const Section& keys);

}  // namespace tidegate
