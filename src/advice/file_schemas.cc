#include "advice/quick_sync.h"

namespace tidegate {

const std::map<std::string, std::string_view>& file_schemas() {
  static const std::map<std::string, std::string_view> schemas{
#include <file_schemas.inc>  // Made by CMake from schemas/.
  };
  return schemas;
}

}  // namespace tidegate
