#pragma once

namespace tidegate {

enum ExitStatus { exit_done = 0, exit_failed = 1, exit_usage = 2, exit_problem = 3, exit_signal_base = 128 };

}  // namespace tidegate
