#include "cli/version.h"

namespace tidegate::cli {

std::string version() {
  return
#include <version.inc>
      ;
}

}  // namespace tidegate::cli
