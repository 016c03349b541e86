#include "base/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

#include "base/text.h"

namespace tidegate {
namespace {

std::unexpected<Error> disk_error() {
  return fail("cannot use a temporary file for rows that must wait: " + std::generic_category().message(errno),
              "free some space in TMPDIR, or set it to another folder");
}

}  // namespace

std::string temporary_folder() {
  const std::string folder = environment("TMPDIR");
  return folder.empty() ? "/tmp" : folder;
}

Result<void> ScratchFile::write(int64_t offset, std::string_view bytes) {
  if (const std::scoped_lock lock(mutex_); !file_.is_open()) {
    std::string name = temporary_folder() + "/tidegate-XXXXXX";
    file_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
    if (!file_.is_open() || ::unlink(name.c_str()) != 0) return disk_error();
  }
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(file_.number(), bytes.data(), bytes.size(), offset);
    if (count < 0) return disk_error();
    bytes.remove_prefix(count);
    offset += count;
  }
  return {};
}

Result<void> ScratchFile::read(int64_t offset, std::span<char> into) const {
  while (!into.empty()) {
    const ssize_t count = ::pread(file_.number(), into.data(), into.size(), offset);
    if (count == 0) errno = EIO;
    if (count <= 0) return disk_error();
    into = into.subspan(count);
    offset += count;
  }
  return {};
}

}  // namespace tidegate
