#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace tidegate {

// A program that we read the output of. Destroying it ends the program and all that it has started, and so does our
// own end, even if we are killed.
class Process {
 public:
  struct Ending {
    int status = 0;
    int signal = 0;  // Unless 0, what killed it.
  };

  struct Options {
    Names variables;                // "NAME=value", beside those of our own environment.
    bool joins_errors = false;      // Its standard error is part of its output.
    Micros grace = 2 * one_second;  // Between the SIGTERM that ends it and SIGKILL.
  };

  // `words[0]` is a path, or a name on PATH. No shell is involved. ErrorKind::not_found if there is no such program.
  static Result<std::unique_ptr<Process>> start(const Names& words, const std::string& folder);
  static Result<std::unique_ptr<Process>> start(const Names& words, const std::string& folder, Options options);

  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Waits at most `patience` for output, and appends what there is.
  Result<void> read(std::string& output, Micros patience);

  // Sends SIGTERM, and in time SIGKILL. Its output can still be read.
  void stop() { lifeline_ = Descriptor(); }

  // Once it has exited and all of its output has been read.
  std::optional<Ending> ending() const;

  // The last lines that it has written to standard error, of which the rest is dropped.
  const std::string& last_errors() const { return errors_; }

 private:
  Process() = default;

  Result<void> read_errors();

  pid_t keeper_ = 0;
  Descriptor output_, error_, report_, lifeline_;
  std::string errors_;
  std::optional<Ending> ending_;
  Micros silent_since_exit_ = 0;
};

}  // namespace tidegate
