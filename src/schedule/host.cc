#include "schedule/host.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/interrupt.h"
#include "base/text.h"

namespace tidegate {
namespace {

std::string first_line(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

// When it started, in ticks since the machine did; "ended" for one that only awaits its parent; or "" if that is
// hidden.
std::string start_of(int64_t pid) {
  const std::string line = first_line(fmt::format("/proc/{}/stat", pid));
  const std::vector<std::string_view> fields = split(std::string_view(line).substr(line.rfind(')') + 1), ' ');
  return fields.size() <= 20 ? "" : fields[1] == "Z" ? "ended" : std::string(fields[20]);
}

class ThisHost final : public Host {
 public:
  Micros now() override { return tidegate::now(); }
  Result<void> pause(Micros length) override { return pause_for(length); }
  void stop_work() override { interrupt_self(); }
  bool was_cancelled() override { return was_cancelled_; }

  void cancel_work() override {
    was_cancelled_ = true;
    stop_work();
  }

  std::shared_ptr<void> every(Micros interval, std::function<void()> tick) override {
    return std::make_shared<std::jthread>([interval, tick = std::move(tick)](const std::stop_token& stop) {
      std::mutex mutex;
      std::condition_variable_any wake;
      std::unique_lock lock(mutex);
      while (!wake.wait_for(lock, stop, std::chrono::microseconds(interval), [&] { return stop.stop_requested(); }))
        tick();
    });
  }

  ProcessName self() override {
    std::array<char, 256> host{};
    ::gethostname(host.data(), host.size() - 1);
    std::error_code error;
    const std::string boot = first_line("/proc/sys/kernel/random/boot_id");
    const std::string numbering = std::filesystem::read_symlink("/proc/self/ns/pid", error);
    return {.host = host.data(),
            .machine = boot.empty() || error ? "" : digest(host.data() + boot + numbering),
            .pid = ::getpid(),
            .started = start_of(::getpid())};
  }

  bool has_ended(const ProcessName& process) override {
    if (process.machine.empty() || process.machine != self().machine || process.pid <= 0) return false;
    if (::kill(static_cast<pid_t>(process.pid), 0) != 0 && errno == ESRCH) return true;
    const std::string started = start_of(process.pid);
    return !started.empty() && started != process.started;
  }

 private:
  std::atomic<bool> was_cancelled_ = false;
};

}  // namespace

Json ProcessName::to_json() const { return {{"host", host}, {"machine", machine}, {"pid", pid}, {"started", started}}; }

ProcessName ProcessName::from_json(const Json& json) {
  return {json.at("host").get<std::string>(), json.at("machine").get<std::string>(), json.at("pid").get<int64_t>(),
          json.at("started").get<std::string>()};
}

Host& this_host() {
  static ThisHost host;
  return host;
}

}  // namespace tidegate
