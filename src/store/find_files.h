#pragma once

#include <string>
#include <vector>

#include "store/store.h"

namespace tidegate {

// Store::find on a disk. The paths of the files start with `name`, which stands for `folder`.
Result<std::vector<Object>> find_files(const std::string& folder, const std::string& name, size_t depth);

// Empty if it cannot be looked at.
std::string version_of_file(const std::string& path);

}  // namespace tidegate
