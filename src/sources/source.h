#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/text.h"
#include "base/timetable.h"
#include "base/types.h"
#include "sources/files/file_settings.h"
#include "sources/singer/tap_settings.h"

// The seam between what is read and everything else. A source turns a position into tasks and the next position,
// and a task into batches. It knows nothing of the lake.
namespace tidegate {

struct ApiSettings;
struct Endpoint;
struct Window;
struct WindowSettings;

struct SourceSpec {
  struct Value {
    std::string text;
    std::string origin;
  };

  std::string url;  // May hold a password: never print it.
  std::string tap;
  std::map<std::string, Value> config;  // For a built-in reader.
  TapSettings singer;
  std::shared_ptr<const ApiSettings> api;  // Null unless it is one.
  Names schemas;                           // Where to look for "every table". Empty means everywhere.
  std::string folder;                      // Where relative paths start.
  std::string origin;                      // As "pipelines/shop.yaml:2", for messages.
  std::string reader;                      // Tells this pipeline and lake from others that read the same change log.
};

// What reads a source. Only a database is a Source: the others find their columns as they read.
enum class Reader { database, files, tap, model, api };

std::string_view name_of(Reader reader);

enum class Method { full, incremental, log_based, window };

std::string_view name_of(Method method);

struct TableName {
  std::string schema;  // Empty for the source's default.
  std::string table;

  // "table" or "schema.table". A part that holds a dot is written in double quotes.
  static std::optional<TableName> parse(std::string_view text);
  std::string text() const;
};

struct ColumnRule {
  std::string name;
  bool exclude = false;
  Type type;  // Null to keep the source's.
};

// How far before its floor a cursor reads again.
struct Lookback {
  int64_t amount = 0;
  bool is_time = false;  // Microseconds, else a count of ids.
};

// What to read of one table.
struct TableSpec {
  TableName name;
  Method method = Method::full;
  bool method_is_open = false;  // The user has left it to the tap.
  std::string cursor;
  std::optional<Names> primary_key;
  std::vector<ColumnRule> columns;
  std::string where;
  std::optional<Lookback> lookback;
  bool strict = false;
  std::string timezone;
  FileSettings files;
  std::shared_ptr<const Endpoint> endpoint;      // Null unless it is of an API.
  std::shared_ptr<const WindowSettings> window;  // Null unless that is its method.
  std::map<std::string, std::string> origins;    // File and line by key; under "" those of the table.

  // A config error about this table: "<file>:<line of key>: table <name> <problem>".
  std::unexpected<Error> wrong(const std::string& key, std::string_view problem, std::string hint) const;
};

// What is remembered of a source table, to notice that it changed.
struct Shape {
  std::map<std::string, std::string> types;   // By column, as the source declares them.
  std::map<std::string, std::string> places;  // By column, something that differs once it is dropped and added again.
  std::string identity;                       // Differs once the table is dropped and made again. May be empty.

  // If both of these have changed, values may have been rewritten with no cursor moving. Either may be empty.
  std::string storage;
  std::string definition;

  bool operator==(const Shape&) const = default;
};

// A task that an earlier run finished, though that run never committed.
struct FinishedTask {
  Json note;
  int64_t rows = 0;
};

struct PlanRequest {
  const TableSpec& table;
  Json position;      // As the last committed plan gave it. Null to read the whole table.
  Schema columns;     // Of the last committed plan, or null. Types that were chosen by looking at values stay.
  bool keyed = true;  // False if the rows will never be told apart by key.
  int threads = 1;
  bool rereads = false;  // Reads every row, though it goes on from `position`.
  Names backfill;        // Also reads every row that has a value in one of these columns.
  std::vector<FinishedTask> finished;
  const Window* window = nullptr;                   // For a `window` table: the rows to read.
  bool dry_run = false;                             // No task will run, and nothing may be made in the source.
  std::function<void(const std::string&)> on_wait;  // May be null. Hears why planning may take minutes.
};

struct Task {
  Json work;  // Can run more than once, and in any process that has opened the source.
  Json note;  // Unless null, an object: what a later plan needs in order not to read these rows again.
  std::optional<size_t> resumes;  // The finished task whose rows it brings up to date, through Sink::keep.
};

// Keeps a plan's view of the source alive while its tasks run.
class Lease {
 public:
  virtual ~Lease() = default;

  // About how many rows the tasks will read.
  virtual Result<int64_t> expected_rows() = 0;

  // Fails unless the view held to the end. Nothing that was read may be committed before this succeeds.
  virtual Result<void> release() = 0;
};

struct Plan {
  Schema columns;
  Names key;
  Shape shape;
  std::vector<Task> tasks;
  Json position;              // Where the source stands once every task is committed.
  bool moved = false;         // Whether `position` is worth a commit of its own.
  std::optional<Span> range;  // Of a window: the values that its key has within it.
  std::string summary;        // What will be read, for people: "updated_at >= 2026-04-27T05:54:48Z".
  Names warnings;
  std::unique_ptr<Lease> lease;
};

class Sink {
 public:
  virtual ~Sink() = default;
  virtual Result<void> upsert(const Batch& rows) = 0;
  virtual Result<void> remove(const Batch& keys) = 0;

  // For a task that resumes another: which of that one's rows the source still has, unchanged.
  virtual Result<void> keep(const Batch& keys) = 0;
  virtual void keep_all() = 0;
};

struct ReadStats {
  int64_t rows = 0;
  int64_t bytes = 0;
  std::map<std::string, int64_t> losses;  // Values changed by a documented rule, by "column x: what became of them".

  void add(const ReadStats& other);
};

class ChangeLog;

// Threads may share one. ErrorKind::conflict means that a new plan may succeed.
class TaskReader {
 public:
  virtual ~TaskReader() = default;
  virtual Result<ReadStats> read(const Json& task, Sink& sink) = 0;
};

class Source : public TaskReader {
 public:
  virtual Result<std::vector<TableName>> list_tables() = 0;

  // For a `log_based` table this plans a copy of all rows, with the position at which its log takes over.
  virtual Result<Plan> plan(const PlanRequest& request) = 0;

  // Null if it has none. It lives as long as the source, and asks nothing of the server until it is used.
  virtual ChangeLog* log() { return nullptr; }
};

// `native` is whether a built-in reader may stand in for the tap.
Reader reader_of(const SourceSpec& spec, bool native);

// For a database. Connects, so that a wrong address or password is reported once and before any work.
Result<std::unique_ptr<Source>> open_source(const SourceSpec& spec);

}  // namespace tidegate
