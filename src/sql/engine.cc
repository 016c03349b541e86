#include "sql/engine.h"

#include <arrow-adbc/adbc.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>

#include <filesystem>
#include <mutex>
#include <set>

#include "base/arrow_result.h"
#include "base/installation.h"
#include "base/random.h"
#include "base/text.h"
#include "sql/bucket_gateway.h"
#include "sql/file_gateway.h"
#include "sql/sql_text.h"

namespace tidegate {
namespace {

constexpr const char* cause_is_hidden = "the query failed part of the way through its rows";

// DuckDB's own message starts with its class of error, which ADBC passes on in no other way.
std::unexpected<Error> sql_error(const std::string& message) {
  const auto starts = [&](std::string_view kind) { return message.starts_with(kind); };
  if (starts("Catalog Error")) return fail(ErrorKind::not_found, message);
  if (starts("Parser Error") || starts("Binder Error")) {
    return fail(ErrorKind::config, message, "the SQL is DuckDB's; `DESCRIBE pipeline.table` lists a table's columns");
  }
  if (starts("INTERRUPT Error")) {  // One thread's failure interrupts the others, and theirs may be the one reported.
    return fail(cause_is_hidden, "put EXPLAIN ANALYZE before it to see why");
  }
  if (starts("IO Error"))
    return fail(message, "if a file of the lake is missing or damaged, load its table again with `run --full`");
  return fail(message, "mend the SQL and try again");
}

// Calls an ADBC function, whose last argument is where its error goes.
template <typename Function, typename... Arguments>
Result<void> call(Function function, Arguments... arguments) {
  AdbcError error{};
  const AdbcStatusCode status = function(arguments..., &error);
  const std::string message(trim(error.message != nullptr ? error.message : "the SQL engine failed"));
  if (error.release != nullptr) error.release(&error);
  if (status != ADBC_STATUS_OK) return sql_error(message);
  return {};
}

// An ADBC object, released with `release` if it was ever made.
template <typename Object, AdbcStatusCode (*release)(Object*, AdbcError*)>
struct Handle {
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (object.private_data != nullptr) std::ignore = call(release, &object);
  }

  Object object{};
};

// What the connections share.
struct Database {
  std::mutex starting;  // Each gateway is started when it is first needed.
  bool has_httpfs = false;
  bool serves_all_files = false;
  std::mutex mutex;
  std::unique_ptr<FileGateway> files;
  std::unique_ptr<BucketGateway> buckets;
  std::set<AdbcConnection*> connections;
  Handle<AdbcDatabase, AdbcDatabaseRelease> handle;
};

}  // namespace

struct SqlSession {
  explicit SqlSession(std::shared_ptr<Database> shared) : database(std::move(shared)) {}
  SqlSession(const SqlSession&) = delete;
  SqlSession& operator=(const SqlSession&) = delete;
  ~SqlSession() {
    const std::scoped_lock lock(database->mutex);
    database->connections.erase(&connection.object);
  }

  Result<void> open() {
    const std::scoped_lock lock(database->mutex);
    TG_TRY(call(AdbcConnectionNew, &connection.object));
    TG_TRY(call(AdbcConnectionInit, &connection.object, &database->handle.object));
    database->connections.insert(&connection.object);
    return {};
  }

  // A failure that began in a store is reported in the store's words.
  template <typename T>
  Result<T> explained(Result<T> result) const {
    if (result) return result;
    const std::scoped_lock lock(database->mutex);
    if (const auto& files = database->files) {
      if (auto failure = files->take_failure()) return std::unexpected(*std::move(failure));
      result.error().message = files->with_uris(result.error().message);
    }
    if (database->buckets) result.error() = database->buckets->explain(result.error());
    return result;
  }

  std::shared_ptr<Database> database;
  Handle<AdbcConnection, AdbcConnectionRelease> connection;
};

bool hides_its_cause(const Error& error) { return error.message == cause_is_hidden; }

Schema SqlRows::schema() const { return reader_->schema(); }

Result<Batch> SqlRows::next() {
  Batch batch;
  if (const arrow::Status status = reader_->ReadNext(&batch); !status.ok()) {
    return session_->explained<Batch>(sql_error(status.message()));
  }
  return batch;
}

Result<void> SqlRows::each(const std::function<Result<void>(const arrow::RecordBatch&, int64_t)>& take) {
  while (true) {
    const Batch batch = TG_TRY(next());
    if (!batch) return {};
    for (int64_t row = 0; row < batch->num_rows(); ++row) TG_TRY(take(*batch, row));
  }
}

Result<SqlEngine> SqlEngine::open(const std::string& timezone) {
  SqlEngine engine;
  engine.session_ = std::make_shared<SqlSession>(std::make_shared<Database>());
  AdbcDatabase* database = &engine.session_->database->handle.object;
  // DuckDB makes this folder only if it has to spill, and removes it afterwards.
  const std::string spill = std::filesystem::temp_directory_path() / ("tidegate-" + random_uuid());
  const auto start = [&]() -> Result<void> {
    TG_TRY(call(AdbcDatabaseNew, database));
    for (const auto& [key, value] : {std::pair{"driver", "libduckdb.so"},
                                     {"entrypoint", "duckdb_adbc_init"},
                                     {"path", ":memory:"},
                                     {"autoinstall_known_extensions", "false"},
                                     {"autoload_known_extensions", "false"},
                                     {"allow_unsigned_extensions", "true"},  // conda-forge's httpfs is.
                                     {"temp_directory", spill.c_str()}}) {
      TG_TRY(call(AdbcDatabaseSetOption, database, key, value));
    }
    TG_TRY(call(AdbcDatabaseInit, database));
    TG_TRY(engine.session_->open());
    // DuckDB installs into the first, and would look for ours where it was built.
    const std::string users = environment("HOME").empty() ? "" : "'~/.duckdb/extensions', ";
    TG_TRY(engine.execute("SET GLOBAL extension_directories = [" + users +
                          enclose(installed_path("duckdb/extensions"), '\'') + "]"));
    return engine.execute("SET GLOBAL TimeZone = " + enclose(timezone, '\''));
  };
  if (const Result<void> started = start(); !started) {
    return fail("cannot start DuckDB: " + started.error().message,
                "check that libduckdb.so is in " + printable(installed_path("lib")));
  }
  return engine;
}

Result<SqlEngine> SqlEngine::connect() const {
  SqlEngine engine;
  engine.session_ = std::make_shared<SqlSession>(session_->database);
  TG_TRY(engine.session_->open());
  return engine;
}

void SqlEngine::cancel_all() const {
  const std::scoped_lock lock(session_->database->mutex);
  for (AdbcConnection* connection : session_->database->connections)
    std::ignore = call(AdbcConnectionCancel, connection);
}

Result<void> SqlEngine::execute(const std::string& sql) {
  SqlRows rows = TG_TRY(query(sql));
  while (true) {
    if (!TG_TRY(rows.next())) return {};
  }
}

Result<SqlRows> SqlEngine::query(const std::string& sql) {
  const auto statement = std::make_shared<Handle<AdbcStatement, AdbcStatementRelease>>();
  AdbcStatement* handle = &statement->object;
  TG_TRY(call(AdbcStatementNew, &session_->connection.object, handle));
  TG_TRY(session_->explained(call(AdbcStatementSetSqlQuery, handle, sql.c_str())));
  ArrowArrayStream stream{};
  TG_TRY(session_->explained(call(AdbcStatementExecuteQuery, handle, &stream, nullptr)));
  SqlRows rows;
  rows.session_ = session_;
  rows.statement_ = statement;
  const auto reader = arrow::ImportRecordBatchReader(&stream);
  if (!reader.ok()) {
    const std::string& cause = reader.status().message();  // For a type that Arrow lacks, DuckDB gives none.
    return fail("a column of the result cannot be read" + (cause.empty() ? "" : ": " + cause),
                "cast a VARIANT, or another rare type, to JSON or VARCHAR");
  }
  rows.reader_ = *reader;
  return rows;
}

Result<void> SqlEngine::load_httpfs() const {
  if (session_->database->has_httpfs) return {};
  SqlEngine own = TG_TRY(connect());
  // The stores do the retrying, and may take their time.
  for (const char* sql :
       {"LOAD httpfs", "SET GLOBAL http_retries = 0", "SET GLOBAL http_timeout = 900", "SET GLOBAL http_proxy = ''"}) {
    if (const Result<void> set = own.execute(sql); !set)
      return fail("DuckDB cannot read buckets: " + set.error().message, "install its httpfs extension beside it");
  }
  session_->database->has_httpfs = true;
  return {};
}

Result<void> SqlEngine::serve_buckets() const {
  Database& database = *session_->database;
  const std::scoped_lock starting(database.starting);
  if (database.buckets) return {};
  TG_TRY(load_httpfs());
  std::unique_ptr<BucketGateway> gateway = TG_TRY(BucketGateway::start());
  for (SqlEngine own = TG_TRY(connect()); const std::string& sql : gateway->setup()) TG_TRY(own.execute(sql));
  const std::scoped_lock lock(database.mutex);
  database.buckets = std::move(gateway);
  return {};
}

Result<FileGateway*> SqlEngine::file_gateway() {
  Database& database = *session_->database;
  const std::scoped_lock starting(database.starting);
  if (!database.files) {
    TG_TRY(load_httpfs());
    TG_TRY(execute("SET parquet_metadata_cache = true"));
    const std::scoped_lock lock(database.mutex);
    database.files = TG_TRY(FileGateway::start());
  }
  return database.files.get();
}

Result<std::string> SqlEngine::serve_all_files() {
  session_->database->serves_all_files = true;
  return TG_TRY(file_gateway())->base_url();
}

Result<std::string> SqlEngine::file_literal(const std::shared_ptr<Store>& store, const std::string& path,
                                            int64_t bytes) {
  const std::optional<std::string> local = store->local_path(path);
  if (local && !session_->database->serves_all_files) return enclose(escape_glob(*local), '\'');
  return enclose(TG_TRY(file_gateway())->serve(store, path, bytes), '\'');
}

}  // namespace tidegate
