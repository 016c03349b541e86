#include "project/version.h"

#include "base/text.h"
#include "store/find_files.h"

namespace tidegate {

std::string version_of_project(const std::string& folder) {
  std::string versions;
  for (const char* name : {"tidegate.yaml", "tidegate.yml", ".env"})
    versions += version_of_file(join_path(folder, name)) + '\0';
  for (const char* name : {"pipelines", "models", "workflows"}) {
    const Result<std::vector<Object>> files = find_files(join_path(folder, name), name, SIZE_MAX);
    // Opening the project says what is wrong with a folder.
    for (const Object& file : files.value_or(std::vector<Object>())) versions += file.path + '\0' + file.version + '\0';
  }
  return digest(versions);
}

}  // namespace tidegate
