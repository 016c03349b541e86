#pragma once

#include <sys/types.h>

// The process between us and a program that we run. When its lifeline closes, as it does however we end, it ends the
// program and all that the program has started, daemons too.
namespace tidegate {

struct KeeperOrders {
  char* const* arguments;  // The first is the program's path.
  char* const* variables;
  const char* folder;
  int output;  // These are descriptors.
  int error;
  int report;  // Gets a KeeperReport.
  int lifeline;
  int grace_ms;  // Between SIGTERM and SIGKILL.
};

struct KeeperReport {
  int status = 0;  // As waitpid gives it.
  int error = 0;   // Unless 0, why the program could not be started.
};

// As fork returns it in the parent.
pid_t start_keeper(const KeeperOrders& orders);

}  // namespace tidegate
