#pragma once

#include <string>

#include "base/http.h"

namespace tidegate {

// Empty if there is none. `name` is in lower case.
inline std::string header_of(const HttpResponse& response, const std::string& name) {
  const auto found = response.headers.find(name);
  return found == response.headers.end() ? "" : found->second;
}

}  // namespace tidegate
