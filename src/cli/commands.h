#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/exit_status.h"
#include "base/time.h"
#include "cli/console.h"

namespace tidegate {
class Cluster;
class Project;
struct Pipeline;
}  // namespace tidegate

namespace tidegate::cli {

// Everything that the command line can say. Each command reads its own part.
struct Arguments {
  std::string project = ".";
  Format format = Format::table;
  std::string name;
  Names tables;
  bool full = false;
  bool all = false;
  bool dry_run = false;
  bool follow = false;
  std::string interval = "5s";
  Names models;
  Names partitions;
  bool errored = false;
  bool pending = false;
  bool drop_slot = false;
  int threads = 0;  // 0 for the default.
  std::string executor = "local";
  std::string max_age;
  int last = 10;
  std::string value;
  std::string file;
  std::string sql;
  std::optional<std::string> as_of;
  bool history = false;
  bool raw = false;
  std::optional<std::string> session;
  bool due = false;
  bool rerun = false;
  std::string from;
  std::string to;
  std::optional<int> port;
  std::string host = "127.0.0.1";
  bool no_web = false;
  bool no_schedules = false;
  int jobs = 8;
  std::string url;
  std::string lake;
  bool log = false;
  bool keys = false;
  bool repair = false;
};

int threads_of(const Arguments& arguments);
std::unique_ptr<Cluster> cluster_of(const Arguments& arguments,
                                    std::function<void(const std::string&)> say);  // Or null.
Result<std::optional<Micros>> max_age_of(const Arguments& arguments);
void start_running();  // From now on a signal asks the work to stop.
Result<Pipeline> one_pipeline(const Project& project, const std::string& name);  // Or a model's home.
std::unexpected<Error> usage(std::string message, std::string hint);

// Each returns its exit status, or a failure that has not been printed yet.
using Command = Result<int> (*)(const Arguments&);

Result<int> run(const Arguments& arguments);
Result<int> run_due(const Arguments& arguments);
Result<int> backfill(const Arguments& arguments);
Result<int> sessions(const Arguments& arguments);
Result<int> serve(const Arguments& arguments);
Result<int> worker(const Arguments& arguments);
Result<int> task(const Arguments& arguments);
Result<int> refresh(const Arguments& arguments);
Result<int> partitions(const Arguments& arguments);
Result<int> status(const Arguments& arguments);
Result<int> logs(const Arguments& arguments);
Result<int> state_show(const Arguments& arguments);
Result<int> state_set(const Arguments& arguments);
Result<int> state_reset(const Arguments& arguments);
Result<int> state_import(const Arguments& arguments);
Result<int> sync(const Arguments& arguments);
Result<int> init(const Arguments& arguments);
Result<int> check(const Arguments& arguments);
Result<int> verify(const Arguments& arguments);
Result<int> schema(const Arguments& arguments);
Result<int> maintain(const Arguments& arguments);
Result<int> query(const Arguments& arguments);

}  // namespace tidegate::cli
