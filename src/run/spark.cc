#include "run/spark.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <mutex>
#include <thread>

#include "base/interrupt.h"
#include "base/private_folder.h"
#include "base/process.h"
#include "base/wire.h"
#include "run/seal.h"

namespace tidegate {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view job_script =
#include <spark_job.inc>
    ;

constexpr Micros poll_interval = one_second / 100;
constexpr Micros wait_worth_a_word = one_minute;
constexpr size_t kept_log_bytes = size_t{16} << 10;
constexpr int status_try_again = 1;
constexpr int status_final = 2;

// The starts of the names of the variables that go to the workers. Those that name files, profiles or roles are each
// machine's own affair.
bool travels(std::string_view entry) {
  constexpr std::array starts{"PG",
                              "AWS_ACCESS_KEY_ID=",
                              "AWS_SECRET_ACCESS_KEY=",
                              "AWS_SESSION_TOKEN=",
                              "AWS_REGION=",
                              "AWS_DEFAULT_REGION=",
                              "AWS_ENDPOINT_URL",
                              "AWS_S3_FORCE_PATH_STYLE=",
                              "AZURE_STORAGE_",
                              "STORAGE_EMULATOR_HOST="};
  constexpr std::array files{
      "PGPASSFILE=", "PGSERVICEFILE=", "PGSYSCONFDIR=", "PGSSLKEY=", "PGSSLCERT=", "PGSSLROOTCERT=", "PGSSLCRL"};
  const auto starts_it = [&](std::string_view start) { return entry.starts_with(start); };
  return std::ranges::any_of(starts, starts_it) && std::ranges::none_of(files, starts_it);
}

Names travelling_variables() {
  Names entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (travels(*entry)) entries.emplace_back(*entry);
  }
  return entries;
}

void take_variables(const Names& entries) {
  // A worker's own token would not fit the driver's key.
  if (std::ranges::any_of(entries, [](const std::string& entry) { return entry.starts_with("AWS_ACCESS_KEY_ID="); }))
    ::unsetenv("AWS_SESSION_TOKEN");
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    ::setenv(entry.substr(0, equals).c_str(), entry.substr(equals + 1).c_str(), /*replace=*/1);
  }
}

// The line of a log that most likely says why its program ended.
std::string last_words(std::string_view log) {
  std::string_view last;
  std::string_view cause;
  for (const std::string_view line : split(log, '\n')) {
    if (line.empty() || line[0] == '\t' || line[0] == ' ') continue;
    last = line;
    if (cause.empty() && (line.contains("Exception") || line.contains("Error") || line.contains(" ERROR ")))
      cause = line;
  }
  return printable(utf8_prefix(cause.empty() ? last : cause, 500));
}

class Spark final : public Cluster {
 public:
  explicit Spark(SparkOptions options) : options_(std::move(options)) {}

  Result<int> width() override {
    TG_TRY(ready());
    int cores = 0;
    std::ifstream(folder_ / "width") >> cores;
    return std::max(cores, 1);
  }

  Result<void> run(const Work& work) override {
    if (work.count == 0) return {};
    TG_TRY(ready());
    const std::string name = std::to_string(++works_);
    Result<void> done = catching([&] { return submit(name, work).and_then([&] { return collect(name, work); }); });
    // The job stops the work once this file is gone. Whatever stays goes with the folder.
    std::error_code ignored;
    for (const char* ending : {".work", ".answers"}) fs::remove(folder_ / (name + ending), ignored);
    return done;
  }

 private:
  // After a failure, the work that is waiting fails too. Only `--follow` comes back a minute later.
  Result<void> ready() {
    const std::scoped_lock lock(starting_);
    if (started_ && check_running()) return {};
    if (!failed_at_ && started_) failed_at_ = steady_now();
    if (failed_at_ && steady_now() - *failed_at_ < one_minute) return check_running();
    watch_ = {};
    set_running({});
    Result<void> started = catching([&] { return start(); });
    started_ = true;
    failed_at_ = started ? std::nullopt : std::optional(steady_now());
    if (!started) set_running(started);
    return started;
  }

  Result<void> start() {
    if (!private_folder_) private_folder_ = TG_TRY(PrivateFolder::make());
    const fs::path script = TG_TRY(private_folder_->write("tidegate_job.py", job_script));
    if (folder_.empty()) folder_ = script.parent_path();
    fs::remove(folder_ / "width");
    const std::string home = environment("SPARK_HOME");
    Result<std::unique_ptr<Process>> process =
        Process::start({home.empty() ? "spark-submit" : home + "/bin/spark-submit", "--deploy-mode", "client", script,
                        folder_, options_.program},
                       fs::current_path(),
                       {.variables = {"TIDEGATE_SPARK_KEY=" + key_}, .joins_errors = true, .grace = 5 * one_second});
    if (!process)
      return fail("cannot start Spark: " + process.error().message, "set SPARK_HOME, or put spark-submit on PATH");
    watch_ = std::jthread([this, submit = *std::move(process)](const std::stop_token& stop) { watch(*submit, stop); });

    for (Micros word_at = steady_now() + wait_worth_a_word; !fs::exists(folder_ / "width");) {
      TG_TRY(check_running().and_then([] { return pause_for(poll_interval); }));
      if (steady_now() < word_at) continue;
      options_.say("Spark has not given us an executor yet");
      word_at += 10 * wait_worth_a_word;
    }
    std::string application;
    std::getline(std::ifstream(folder_ / "application"), application);
    options_.say("Spark application " + printable(application));
    return {};
  }

  // Spark's log has to be read, or Spark would wait for that.
  void watch(Process& submit, const std::stop_token& stop) {
    std::string log;
    Result<void> read;
    while (read && !submit.ending() && !stop.stop_requested()) {
      read = submit.read(log, one_second / 20);
      if (log.size() > 2 * kept_log_bytes) log.erase(0, log.size() - kept_log_bytes);
    }
    set_running(fail("spark-submit has ended: " + (read ? last_words(log) : read.error().message),
                     "nothing is lost: check Spark's settings, and that spark-submit can run a Python job with them"));
  }

  void set_running(Result<void> running) {
    const std::scoped_lock lock(mutex_);
    running_ = std::move(running);
  }

  Result<void> check_running() {
    TG_TRY(check_interrupt());
    const std::scoped_lock lock(mutex_);
    return running_;
  }

  Result<void> submit(const std::string& name, const Work& work) const {
    const fs::path draft = folder_ / (name + ".draft");
    const Json setup{{"version", options_.version},
                     {"variables", to_wire(travelling_variables())},
                     {"kind", work.kind},
                     {"setup", work.setup}};
    std::ofstream file(draft);
    file << printable(work.title) << '\n' << TG_TRY(seal(key_, setup)) << '\n';
    for (size_t i = 0; i < work.count; ++i) file << TG_TRY(seal(key_, work.task(i))) << '\n';
    file.close();
    if (!file) return fail("cannot write the tasks to " + printable(folder_.string()), "make room, or set TMPDIR");
    TG_TRY(private_folder_->write(name + ".answers", ""));
    fs::rename(draft, folder_ / (name + ".work"));
    return {};
  }

  Result<void> collect(const std::string& name, const Work& work) {
    std::ifstream answers(folder_ / (name + ".answers"));
    std::vector<bool> is_taken(work.count);
    std::string line;
    for (size_t left = work.count; left > 0;) {
      std::string piece;
      std::getline(answers, piece);
      line += piece;
      if (answers.eof() || !answers) {  // The rest of the line has yet to be written.
        answers.clear();
        if (work.check) TG_TRY(work.check());
        TG_TRY(check_running().and_then([] { return pause_for(poll_interval); }));
        continue;
      }
      const Json answer = TG_TRY(parse_json(std::exchange(line, {})));
      if (answer.contains("message")) return failure_in(answer);
      const auto number = answer.at("task").get<size_t>();
      if (is_taken.at(number)) continue;
      is_taken[number] = true;
      --left;
      TG_TRY(work.take(number, TG_TRY(unseal(key_, answer.at("answer").get<std::string>()))));
    }
    return {};
  }

  static std::unexpected<Error> failure_in(const Json& answer) {
    // It was the worker that had the signal.
    const auto kind = answer.value("kind", ErrorKind::failed);
    return fail(kind == ErrorKind::interrupted ? ErrorKind::failed : kind, answer.at("message").get<std::string>(),
                answer.value("hint", "nothing is lost: look at the failed tasks in Spark's page, and run again"));
  }

  SparkOptions options_;
  std::string key_ = new_key();
  std::atomic<int64_t> works_ = 0;
  std::mutex starting_;
  bool started_ = false;
  std::optional<Micros> failed_at_;
  std::unique_ptr<PrivateFolder> private_folder_;
  fs::path folder_;
  std::mutex mutex_;
  Result<void> running_;
  std::jthread watch_;  // Owns spark-submit. Declared last, so that it ends first.
};

// Our input stays open for as long as anyone waits for the answer.
void stop_when_abandoned() {
  std::thread([] {
    for (char ignored = 0; ::read(STDIN_FILENO, &ignored, 1) < 0 && errno == EINTR;) {
    }
    interrupt_self();
  }).detach();
}

Result<std::string> answer_task(const std::string& version, const DoTask& do_task) {
  std::array<std::string, 3> lines;
  for (std::string& line : lines) std::getline(std::cin, line);
  const std::string& key = lines[0];
  const Json setup = TG_TRY(within("standard input", unseal(key, lines[1]), "only Spark starts a task"));
  if (setup.at("version") != version) {
    return fail(ErrorKind::config,
                fmt::format("a worker has {}, and the driver {}", version, setup.at("version").get<std::string>()),
                "install the same build on both, or ship it with `spark.archives`");
  }
  take_variables(from_wire<Names>(setup.at("variables")));
  stop_when_abandoned();
  return seal(key,
              TG_TRY(do_task(setup.at("kind").get<std::string>(), setup.at("setup"), TG_TRY(unseal(key, lines[2])))));
}

}  // namespace

std::unique_ptr<Cluster> open_spark(SparkOptions options) { return std::make_unique<Spark>(std::move(options)); }

int serve_spark_task(const std::string& version, const DoTask& do_task) {
  const Result<std::string> answer = catching([&] { return answer_task(version, do_task); });
  if (answer) return std::cout << *answer << '\n' << std::flush ? 0 : status_try_again;
  const auto& [kind, message, hint] = answer.error();
  std::cout << compact_json({{"kind", kind}, {"message", message}, {"hint", hint}}) << '\n' << std::flush;
  const bool may_pass = kind == ErrorKind::failed || kind == ErrorKind::unavailable || kind == ErrorKind::interrupted;
  return may_pass ? status_try_again : status_final;
}

}  // namespace tidegate
