#include "base/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/exit_status.h"

namespace tidegate {
namespace {

std::atomic<int> received{0};
std::atomic<int> finishing{0};
std::atomic<bool> is_expected{false};

}  // namespace

void catch_interrupts() {
  std::signal(SIGALRM, [](int) { ::_exit(is_expected ? exit_done : exit_signal_base + received.load()); });
  struct sigaction action{};
  action.sa_handler = [](int signal) {
    received.store(signal);
    ::alarm(8);
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void expect_interrupt() { is_expected = true; }

void interrupt_self() {
  static std::atomic_flag is_sent;  // A second one would end the process.
  if (interrupting_signal() == 0 && !is_sent.test_and_set()) ::kill(::getpid(), SIGTERM);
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
  for (; length > 0 && check_interrupt(); length -= step) {
    if (interrupting_signal() != 0)
      length = std::min(length, one_second / 2);  // Eight seconds must do for all retries.
    std::this_thread::sleep_for(std::chrono::microseconds(std::min(length, step)));
  }
  return check_interrupt();
}

}  // namespace tidegate
