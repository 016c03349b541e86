#pragma once

#include <map>
#include <mutex>

#include "run/observer.h"
#include "schedule/host.h"

// What is running now, as every machine can see it: .tidegate/running/<id>.json. It is only for people to watch.
// A run that is over within seconds writes none.
namespace tidegate {

// Set for a process whose progress somebody is waiting to see.
inline constexpr const char* watched_variable = "TIDEGATE_WATCHED";

struct Activity {
  struct Work {
    std::string reading;
    int64_t rows = 0;
    std::optional<int64_t> expected_rows;
    Micros started_at = 0;
  };

  std::string id;
  std::string name;  // Of a pipeline, a model or a workflow.
  ProcessName process;
  Micros started_at = 0;
  Micros seen_at = 0;
  std::map<std::string, Work> tables;  // Those under way, by their titles.

  bool has_died = false;  // Or has been silent for long.

  Json to_json() const;
};

// That of a process which has died stays until a later run under its name writes one.
Result<std::vector<Activity>> read_activities(Store& store, Host& host);

// Its process stops within seconds, and nothing is lost.
Result<void> ask_to_cancel(Store& store, const Activity& activity);

// Passes on what it hears, and keeps the activity in the bucket. A failure of that is a warning.
class Beacon final : public Observer {
 public:
  static bool is_watched();

  // Both must outlive it.
  Beacon(Observer& inner, Host& host) : inner_(inner), host_(host) {}
  Beacon(const Beacon&) = delete;
  Beacon& operator=(const Beacon&) = delete;
  ~Beacon() override { end(); }

  // What follows is on behalf of that one, until the next call.
  void begin(const std::string& bucket, const std::string& name);

  bool wants_totals() const override { return is_watched() || inner_.wants_totals(); }
  void started(const std::string& table, const std::string& reading, std::optional<int64_t> expected_rows) override;
  void advanced(const std::string& table, int64_t rows) override;
  void warn(const std::string& subject, const std::string& text) override { inner_.warn(subject, text); }
  void finished(const std::string& table, const TableRecord& record) override;

 private:
  Result<void> remove_dead();
  Result<void> beat(const std::string& bucket);
  void end();

  Observer& inner_;
  Host& host_;
  std::mutex mutex_;
  Activity activity_;
  std::shared_ptr<Store> store_;  // Once the activity is in it.
  bool has_failed_ = false;       // The last beat.
  bool has_warned_ = false;
  std::shared_ptr<void> heartbeat_;
};

}  // namespace tidegate
