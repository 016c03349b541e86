// All of this runs after a fork in a process with threads, and so makes only system calls.

#include "base/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace tidegate {
namespace {

constexpr int report_descriptor = 3;
constexpr int lifeline_descriptor = 4;
constexpr int close_range_call = 436;  // Linux has it since 5.9, with this number on every processor.
constexpr int step_ms = 10;

void tell(KeeperReport report) {
  if (::write(report_descriptor, &report, sizeof report) < 0) return;  // Nobody is left to hear it.
}

[[noreturn]] void give_up() {
  tell({.error = errno});
  ::_exit(127);
}

void arrange_descriptors(const KeeperOrders& orders) {
  std::array<int, 5> wanted{::open("/dev/null", O_RDONLY), orders.output, orders.error, orders.report, orders.lifeline};
  const int count = wanted.size();
  for (int& descriptor : wanted) descriptor = ::fcntl(descriptor, F_DUPFD, count);
  int number = 0;
  for (const int descriptor : wanted) {
    if (::dup3(descriptor, number, number >= report_descriptor ? O_CLOEXEC : 0) < 0) ::_exit(127);
    ++number;
  }
  if (::syscall(close_range_call, count, ~0U, 0) == 0) return;
  for (; number < 65536; ++number) ::close(number);
}

[[noreturn]] void become_program(const KeeperOrders& orders) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGINT, SIGTERM, SIGALRM}) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  if (::chdir(orders.folder) == 0) ::execve(orders.arguments[0], orders.arguments, orders.variables);
  give_up();
}

// False once there is no child left.
bool reap(pid_t program) {
  int status = 0;
  pid_t child = 0;
  while ((child = ::waitpid(-1, &status, WNOHANG)) > 0) {
    if (child == program) tell({.status = status});
  }
  return child == 0;
}

// Orphans become our children, wherever they have gone. Those of `group` have had the signal, and a second one may
// end them before they have tidied up.
void signal_children(int signal, pid_t group) {
  const int list = ::open("/proc/thread-self/children", O_RDONLY);
  pid_t child = 0;
  for (char c = 0; ::read(list, &c, 1) == 1; child = c == ' ' ? 0 : child * 10 + (c - '0')) {
    if (c == ' ' && child > 0 && ::getpgid(child) != group) ::kill(child, signal);
  }
  ::close(list);
}

[[noreturn]] void keep(const KeeperOrders& orders) {
  ::setsid();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_NAME, "tap-keeper");  // So that `killall tidegate` leaves it to do its work.
  std::signal(SIGCHLD, SIG_DFL);
  arrange_descriptors(orders);
  sigset_t exits;
  sigemptyset(&exits);
  sigaddset(&exits, SIGCHLD);
  std::array<pollfd, 2> events{{{lifeline_descriptor, POLLIN}, {::signalfd(-1, &exits, SFD_CLOEXEC), POLLIN}}};
  const auto program = static_cast<pid_t>(events[1].fd < 0 ? -1 : ::fork());
  if (program < 0) give_up();
  if (program == 0) become_program(orders);
  ::close(STDOUT_FILENO);
  ::close(STDERR_FILENO);

  while (::poll(events.data(), events.size(), -1) < 0 || events[0].revents == 0) {
    signalfd_siginfo signal{};
    if (events[1].revents != 0 && ::read(events[1].fd, &signal, sizeof signal) > 0) reap(program);
  }
  // A process that even SIGKILL does not end must not hold us for ever.
  for (int waited = 0; reap(program) && waited < 2 * orders.grace_ms; waited += step_ms) {
    const int signal = waited < orders.grace_ms ? SIGTERM : SIGKILL;
    if (waited == 0 || signal == SIGKILL) {
      ::kill(-program, signal);
      signal_children(signal, program);
    }
    ::poll(nullptr, 0, step_ms);
  }
  ::_exit(0);
}

}  // namespace

pid_t start_keeper(const KeeperOrders& orders) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t keeper = ::fork();
  if (keeper == 0) keep(orders);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return keeper;
}

}  // namespace tidegate
