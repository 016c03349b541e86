#pragma once

#include <sys/types.h>

#include <cerrno>
#include <string_view>

#include "base/descriptor.h"
#include "base/error.h"

// The system calls that owners of a child process share.
namespace tidegate {

// "cannot <what>", with the system's reason.
std::unexpected<Error> cannot(std::string_view what, int code = errno);

struct Pipe {
  Descriptor reader, writer;

  static Result<Pipe> open();
};

// Until it has ended, unless it was never started.
void wait_for(pid_t child);

}  // namespace tidegate
