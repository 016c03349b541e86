#include "store/find_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/compile.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/text.h"

namespace tidegate {
namespace {

int64_t nanoseconds(const timespec& time) { return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec; }

// A copy can be given any time of writing, but not the time of its last change.
std::string version_of(const struct stat& status) {
  return fmt::format(FMT_COMPILE("{:x}-{:x}-{:x}"), status.st_size, status.st_mtim.tv_sec, nanoseconds(status.st_ctim));
}

std::unexpected<Error> cannot_list(const std::string& path, int code) {
  return fail(code == ENOENT || code == ENOTDIR ? ErrorKind::not_found : ErrorKind::failed,
              fmt::format("cannot list {}: {}", printable(path), std::generic_category().message(code)),
              "check that the folder is there, and that this user may read it");
}

class Walk {
 public:
  Result<void> enter(const std::string& folder, const std::string& name, size_t depth) {
    TG_TRY(check_interrupt());
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(folder.c_str()), ::closedir);
    struct stat status{};
    if (!entries || ::fstat(::dirfd(entries.get()), &status) != 0) return cannot_list(folder, errno);
    if (std::ranges::contains(above_, std::pair(status.st_dev, status.st_ino))) return {};  // A link leads back up.
    above_.emplace_back(status.st_dev, status.st_ino);
    Result<void> listed = list(entries.get(), folder, name, depth);
    above_.pop_back();
    return listed;
  }

  std::vector<Object> files() && { return std::move(files_); }

 private:
  Result<void> list(DIR* entries, const std::string& folder, const std::string& name, size_t depth) {
    struct stat status{};
    const std::string start = name.empty() ? "" : name + "/";
    while (true) {
      errno = 0;
      const dirent* entry = ::readdir(entries);
      if (entry == nullptr && errno != 0) return cannot_list(folder, errno);
      if (entry == nullptr) break;
      const char* own = static_cast<const char*>(entry->d_name);
      if (::fstatat(::dirfd(entries), own, &status, 0) != 0) {
        if (errno == ENOENT || errno == ELOOP) continue;
        return cannot_list(join_path(folder, own), errno);
      }
      if (S_ISREG(status.st_mode)) {
        files_.push_back({start + own, status.st_size, nanoseconds(status.st_ctim) / 1000, version_of(status)});
      } else if (S_ISDIR(status.st_mode) && depth > 1 && own[0] != '.') {
        Result<void> entered = enter(join_path(folder, own), start + own, depth - 1);
        if (!entered && entered.error().kind != ErrorKind::not_found) return entered;
      }
    }
    return {};
  }

  std::vector<Object> files_;
  std::vector<std::pair<dev_t, ino_t>> above_;
};

}  // namespace

Result<std::vector<Object>> find_files(const std::string& folder, const std::string& name, size_t depth) {
  Walk walk;
  TG_TRY(walk.enter(folder, name, depth));
  return std::move(walk).files();
}

std::string version_of_file(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? version_of(status) : "";
}

}  // namespace tidegate
