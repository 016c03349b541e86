#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/error.h"

namespace tidegate {

// A temporary folder that only this user can enter. It does not outlive us, even if we are killed.
class PrivateFolder {
 public:
  static Result<std::unique_ptr<PrivateFolder>> make();

  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder();

  // Gives the file's path. A reader sees the old bytes or the new.
  Result<std::string> write(const std::string& name, std::string_view bytes) const;

 private:
  PrivateFolder() = default;

  std::string path_;
  pid_t janitor_ = 0;
  Descriptor lifeline_;
};

}  // namespace tidegate
