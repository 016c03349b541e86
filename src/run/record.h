#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/text.h"
#include "base/time.h"
#include "store/store.h"

namespace tidegate {

enum class Outcome { success, failure, interrupted };

std::string_view name_of(Outcome outcome);

// How records hold their "error" and their "duration_seconds".
Json error_to_json(const std::optional<Error>& error);
std::optional<Error> error_in(const Json& json);
double seconds_of(Micros length);
Micros duration_in(const Json& json);
Json instant_or_null(std::optional<Micros> time);
Result<Micros> time_in(const Json& object, const char* key);

inline constexpr const char* model_method = "model";

// What it took to read a table whole, up to its commit.
struct FullLoad {
  int64_t rows = 0;
  int64_t bytes = 0;
  Micros duration = 0;

  Json to_json() const;
  static std::optional<FullLoad> in(const Json& holder);  // Under "full_load".
};

// What one run did to one table.
struct TableRecord {
  std::string name;
  std::string method;
  std::string reading;  // Which rows it asked the source for.
  bool whole = false;   // Whether it was a first load or a reload.
  Micros duration = 0;
  int64_t rows_read = 0;      // In a dry run, about how many it would read.
  bool is_uncounted = false;  // Unless that cannot be told without reading them.
  int64_t bytes_read = 0;
  int64_t inserted = 0;
  int64_t updated = 0;
  int64_t deleted = 0;
  int64_t bytes_written = 0;
  bool changed = false;  // Whether the table has a new snapshot.
  std::string bookmark;  // For people: "id=2,456,789". Empty if there is none.
  Json upkeep;           // What was compacted and removed afterwards. Null if nothing was due.
  Json partitions;       // Of a model that has some: how many were due, succeeded, failed and were dropped.
  std::optional<FullLoad> full_load;  // The last, unless this was one.
  Names warnings;
  std::optional<Error> error;

  Outcome outcome() const;
  void warn_once(const std::string& text);

  // All rows of a `full` table, or the rows that were written to any other.
  int64_t rows() const;

  Json to_json() const;
};

// What the tables that went on from a bookmark have read, against the last time that each was read whole.
struct Saving {
  FullLoad read;
  FullLoad whole;
};

struct RunRecord {
  std::string pipeline;
  Micros started_at = 0;
  Micros duration = 0;
  bool dry_run = false;
  bool follows = false;                   // It is a round of `run --follow`.
  std::optional<Micros> session;          // Its time, if the run was for one.
  std::optional<int64_t> store_requests;  // Up to the writing of this record, if its tables are in its own bucket.
  std::vector<TableRecord> tables;
  std::optional<Error> error;  // What went wrong with the run as a whole, rather than with one table.

  Outcome outcome() const;
  bool has_only_wrong_settings() const;
  int64_t rows() const;
  int64_t bytes_written() const;
  std::optional<Saving> saving() const;

  // What is stored is what `--output json` prints.
  Json to_json() const;
  static Result<RunRecord> from_json(const Json& json);
};

// The records of one pipeline's runs, one object each under .tidegate/logs/<name>/.
class RunLog {
 public:
  RunLog(Store& store, const std::string& name) : store_(store), folder_(".tidegate/logs/" + path_safe(name)) {}

  Result<void> add(const RunRecord& record);

  // Of its records, newest first. A record never changes.
  Result<Names> names() const;

  // Nothing, and a warning, for a damaged one: it must not hide the rest. Nothing for one that has been trimmed.
  Result<std::optional<RunRecord>> get(const std::string& name, Names& warnings) const;

  // Calls `visit` with each record, newest first, until it returns false.
  Result<void> read(const std::function<bool(RunRecord)>& visit, Names& warnings) const;

  // Removes the records that are over a week old and not among the newest thousand, and counts them.
  Result<int64_t> trim();

 private:
  Store& store_;
  std::string folder_;
};

}  // namespace tidegate
