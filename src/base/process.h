#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

// Other programs, and files for them. Neither outlives us, even if we are killed.
namespace tidegate {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }

 private:
  int number_;
};

// A program that we read the output of. Destroying it ends the program and all that it has started.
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

// A temporary folder that only this user can enter.
class PrivateFolder {
 public:
  static Result<std::unique_ptr<PrivateFolder>> make();

  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder();

  // Gives the file's path. A reader sees the old bytes or the new.
  Result<std::string> write(const std::string& name, std::string_view bytes) const;

 private:
  PrivateFolder() = default;

  std::string path_;
  pid_t janitor_ = 0;
  Descriptor lifeline_;
};

}  // namespace tidegate
