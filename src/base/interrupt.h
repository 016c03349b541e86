#pragma once

#include "base/error.h"
#include "base/time.h"

namespace tidegate {

// From now on SIGINT and SIGTERM ask work to stop at its next check. The same signal again ends the process,
// and so do eight seconds more: a server that is silent holds work up for minutes, and we may end at any moment.
void catch_interrupts();

// For a command that runs until it is told to stop: the status after those eight seconds is 0.
void expect_interrupt();

// Has the work stop as if SIGTERM had come.
void interrupt_self();

// The signal that asked us to stop, or 0.
int interrupting_signal();

// Fails with ErrorKind::interrupted once a signal has come.
Result<void> check_interrupt();

// While one lives, check_interrupt succeeds in all threads. The eight seconds still run.
struct FinishDespiteSignal {
  FinishDespiteSignal();
  FinishDespiteSignal(const FinishDespiteSignal&) = delete;
  FinishDespiteSignal& operator=(const FinishDespiteSignal&) = delete;
  ~FinishDespiteSignal();
};

// Sleeps, unless interrupted.
Result<void> pause_for(Micros length);

}  // namespace tidegate
