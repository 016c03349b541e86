#include "base/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/keeper.h"
#include "base/scratch_file.h"

namespace tidegate {
namespace {

constexpr int pipe_bytes = 1 << 20;
constexpr size_t read_bytes = size_t{256} << 10;  // Still in the processor's cache when it is parsed.
constexpr size_t kept_error_bytes = size_t{32} << 10;

// What the program has left running may hold its output open, and gets this long to finish writing.
constexpr Micros most_silence_after_exit = 2 * one_second;

std::unexpected<Error> cannot(std::string_view what, int code = errno) {
  return fail(fmt::format("cannot {}: {}", what, std::generic_category().message(code)));
}

struct Pipe {
  Descriptor reader, writer;

  static Result<Pipe> open() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return cannot("open a pipe");
    return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
  }
};

Result<std::string> locate(const std::string& name, const std::filesystem::path& folder) {
  const std::string path = name.contains('/') ? "" : environment("PATH");
  for (const std::string_view place : split(path, ':')) {
    const std::filesystem::path program = (folder / place / name).lexically_normal();
    if (std::error_code error; std::filesystem::is_regular_file(program, error)) return program.string();
  }
  return fail(ErrorKind::not_found,
              fmt::format("there is no program {}{}", quote(name), name.contains('/') ? "" : " on PATH"));
}

void wait_for(pid_t child) {
  while (child > 0 && ::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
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

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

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

Result<std::unique_ptr<PrivateFolder>> PrivateFolder::make() {
  std::string path = std::filesystem::absolute(temporary_folder()) / "tidegate-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) return cannot("make a folder in " + printable(temporary_folder()));
  std::unique_ptr<PrivateFolder> folder(new PrivateFolder());
  folder->path_ = path;

  // Its input ends when we do. In a session of its own, it is spared the signals that are meant for us.
  Pipe lifeline = TG_TRY(Pipe::open());
  Names words{"/bin/sh", "-c", R"(trap '' HUP INT TERM; read -r _; exec /bin/rm -rf -- "$FOLDER")", "FOLDER=" + path};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  const std::array<char*, 2> variables{words[3].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  posix_spawn_file_actions_adddup2(&actions, lifeline.reader.number(), STDIN_FILENO);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int code =
      ::posix_spawn(&folder->janitor_, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (code != 0) return cannot("start /bin/sh", code);
  folder->lifeline_ = std::move(lifeline.writer);
  return folder;
}

// The janitor tries too, and is the one to say so if it cannot.
PrivateFolder::~PrivateFolder() {
  std::error_code error;
  std::filesystem::remove_all(path_, error);
  lifeline_ = Descriptor();
  wait_for(janitor_);
}

Result<std::string> PrivateFolder::write(const std::string& name, std::string_view bytes) const {
  std::string draft = path_ + "/.XXXXXX";
  const Descriptor file(::mkostemp(draft.data(), O_CLOEXEC));
  if (!file.is_open()) return cannot("write to " + printable(path_));
  for (ssize_t count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    count = ::write(file.number(), bytes.data(), bytes.size());
    if (count < 0) return cannot("write to " + printable(path_));
  }
  std::string path = path_ + "/" + name;
  if (::rename(draft.c_str(), path.c_str()) != 0) return cannot("write to " + printable(path_));
  return path;
}

}  // namespace tidegate
