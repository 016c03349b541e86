#include "base/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/children.h"
#include "base/keeper.h"

namespace tidegate {
namespace {

constexpr int pipe_bytes = 1 << 20;
constexpr size_t read_bytes = size_t{256} << 10;  // Still in the processor's cache when it is parsed.
constexpr size_t kept_error_bytes = size_t{32} << 10;

// What the program has left running may hold its output open, and gets this long to finish writing.
constexpr Micros most_silence_after_exit = 2 * one_second;

Result<std::string> locate(const std::string& name, const std::filesystem::path& folder) {
  const std::string path = name.contains('/') ? "" : environment("PATH");
  for (const std::string_view place : split(path, ':')) {
    const std::filesystem::path program = (folder / place / name).lexically_normal();
    if (std::error_code error; std::filesystem::is_regular_file(program, error)) return program.string();
  }
  return fail(ErrorKind::not_found,
              fmt::format("there is no program {}{}", quote(name), name.contains('/') ? "" : " on PATH"));
}

// Appends to `text`, and closes `from` at its end.
Result<void> read_some(Descriptor& from, std::string& text) {
  const size_t before = text.size();
  ssize_t count = 0;
  text.resize_and_overwrite(before + read_bytes, [&](char* data, size_t) {
    count = ::read(from.number(), data + before, read_bytes);
    return before + std::max<ssize_t>(count, 0);
  });
  if (count < 0 && errno != EINTR) return cannot("read from a pipe");
  if (count == 0) from = Descriptor();
  return {};
}

}  // namespace

Result<std::unique_ptr<Process>> Process::start(const Names& words, const std::string& folder) {
  return start(words, folder, {});
}

Result<std::unique_ptr<Process>> Process::start(const Names& words, const std::string& folder, Options options) {
  Names copies = words;
  copies[0] = TG_TRY(locate(words[0], folder));
  std::vector<char*> arguments;
  for (std::string& word : copies) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::vector<char*> variables;
  for (char** own = environ; *own != nullptr; ++own) {
    const std::string_view name(*own, std::strcspn(*own, "=") + 1);
    if (std::ranges::none_of(options.variables, [&](const std::string& given) { return given.starts_with(name); }))
      variables.push_back(*own);
  }
  for (std::string& variable : options.variables) variables.push_back(variable.data());
  variables.push_back(nullptr);

  Pipe output = TG_TRY(Pipe::open());
  Pipe error = TG_TRY(Pipe::open());
  Pipe report = TG_TRY(Pipe::open());
  Pipe lifeline = TG_TRY(Pipe::open());
  ::fcntl(output.reader.number(), F_SETPIPE_SZ, pipe_bytes);  // Only a matter of speed.
  const pid_t keeper = start_keeper({arguments.data(), variables.data(), folder.c_str(), output.writer.number(),
                                     (options.joins_errors ? output : error).writer.number(), report.writer.number(),
                                     lifeline.reader.number(), static_cast<int>(options.grace / 1000)});
  if (keeper < 0) return cannot("start a process");

  std::unique_ptr<Process> process(new Process());
  process->keeper_ = keeper;
  process->output_ = std::move(output.reader);
  process->error_ = std::move(error.reader);
  process->report_ = std::move(report.reader);
  process->lifeline_ = std::move(lifeline.writer);
  return process;
}

Process::~Process() {
  output_ = Descriptor();
  error_ = Descriptor();
  lifeline_ = Descriptor();
  wait_for(keeper_);
}

Result<void> Process::read_errors() {
  TG_TRY(read_some(error_, errors_));
  if (errors_.size() <= 2 * kept_error_bytes) return {};
  // Part of a line could be part of a secret, which no one would know for one.
  const size_t line = errors_.find('\n', errors_.size() - kept_error_bytes);
  errors_.erase(0, line == std::string::npos ? errors_.size() - kept_error_bytes : line + 1);
  return {};
}

Result<void> Process::read(std::string& output, Micros patience) {
  std::array<pollfd, 3> wanted{{{output_.number(), POLLIN}, {error_.number(), POLLIN}, {report_.number(), POLLIN}}};
  const Micros start = steady_now();
  if (::poll(wanted.data(), wanted.size(), static_cast<int>(patience / 1000)) < 0 && errno != EINTR)
    return cannot("wait for a program");
  silent_since_exit_ = wanted[0].revents != 0 || !ending_ ? 0 : silent_since_exit_ + steady_now() - start;
  if (wanted[0].revents != 0) TG_TRY(read_some(output_, output));
  if (wanted[1].revents != 0) TG_TRY(read_errors());
  if (wanted[2].revents == 0) return {};
  KeeperReport report{.status = SIGKILL};  // Unless it says otherwise, the keeper was killed, and the program with it.
  if (::read(report_.number(), &report, sizeof report) < 0) return cannot("read from a pipe");
  report_ = Descriptor();
  if (report.error != 0) return cannot("start it", report.error);
  ending_ = WIFEXITED(report.status) ? Ending{.status = WEXITSTATUS(report.status)}
                                     : Ending{.signal = WTERMSIG(report.status)};
  return {};
}

std::optional<Process::Ending> Process::ending() const {
  const bool is_over = (!output_.is_open() && !error_.is_open()) || silent_since_exit_ >= most_silence_after_exit;
  return is_over ? ending_ : std::nullopt;
}

}  // namespace tidegate
