#include "base/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

namespace tidegate {
namespace {

std::atomic<int> received{0};
std::atomic<int> finishing{0};

}  // namespace

void catch_interrupts() {
  std::signal(SIGALRM, [](int) { ::_exit(128 + received.load()); });
  struct sigaction action{};
  action.sa_handler = [](int signal) {
    received.store(signal);
    ::alarm(8);
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void interrupt_self() {
  if (interrupting_signal() == 0) ::kill(::getpid(), SIGTERM);
}

int interrupting_signal() { return received.load(std::memory_order_relaxed); }

FinishDespiteSignal::FinishDespiteSignal() { ++finishing; }
FinishDespiteSignal::~FinishDespiteSignal() { --finishing; }

Result<void> check_interrupt() {
  if (interrupting_signal() == 0 || finishing > 0) return {};
  return fail(ErrorKind::interrupted, "interrupted", "nothing is lost: the next run goes on from the last commit");
}

Result<void> pause_for(Micros length) {
  constexpr Micros step = one_second / 20;
  for (; length > 0 && interrupting_signal() == 0; length -= step) {
    std::this_thread::sleep_for(std::chrono::microseconds(std::min(length, step)));
  }
  return check_interrupt();
}

}  // namespace tidegate
