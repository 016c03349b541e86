#pragma once

#include <string>

namespace tidegate {

// Differs once any file that a project is made of does.
std::string version_of_project(const std::string& folder);

}  // namespace tidegate
