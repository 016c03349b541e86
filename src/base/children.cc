#include "base/children.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <array>
#include <system_error>

namespace tidegate {

std::unexpected<Error> cannot(std::string_view what, int code) {
  return fail(fmt::format("cannot {}: {}", what, std::generic_category().message(code)));
}

Result<Pipe> Pipe::open() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return cannot("open a pipe");
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

void wait_for(pid_t child) {
  while (child > 0 && ::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace tidegate
