#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/types.h"
#include "store/store.h"

namespace arrow {
class RecordBatchReader;
}

namespace tidegate {

class FileGateway;
struct SqlSession;

// A query's result, streamed. It keeps its engine alive.
class SqlRows {
 public:
  Schema schema() const;

  // Null at the end.
  Result<Batch> next();

  // Calls `take` with each row that is left, until it fails.
  Result<void> each(const std::function<Result<void>(const arrow::RecordBatch&, int64_t)>& take);

 private:
  friend class SqlEngine;

  std::shared_ptr<SqlSession> session_;
  std::shared_ptr<void> statement_;
  std::shared_ptr<arrow::RecordBatchReader> reader_;  // Declared last, so that it goes first.
};

// A connection to an in-memory DuckDB, which is loaded only when one is opened. It never downloads an extension. For
// one thread at a time.
//
// SQL that names something unknown fails with ErrorKind::not_found, and other SQL that cannot be run with
// ErrorKind::config. The message is DuckDB's, which may end in "LINE n:" and that line.
class SqlEngine {
 public:
  static Result<SqlEngine> open(const std::string& timezone);

  // Any thread may call these three. Another connection to the same database.
  Result<SqlEngine> connect() const;
  // From now on, SQL may name the files of buckets: see BucketGateway.
  Result<void> serve_buckets() const;
  // Ends the queries that any connection has under way.
  void cancel_all() const;

  Result<void> execute(const std::string& sql);
  Result<SqlRows> query(const std::string& sql);

  // SQL for the name under which this engine can read an object that has `bytes` bytes.
  Result<std::string> file_literal(const std::shared_ptr<Store>& store, const std::string& path, int64_t bytes);

  // From now on `file_literal` gives an address that can only be read for a file of the disk too. Gives their start.
  Result<std::string> serve_all_files();

 private:
  Result<void> load_httpfs() const;
  Result<FileGateway*> file_gateway();

  std::shared_ptr<SqlSession> session_;
};

// Whether DuckDB has reported that a query was ended, in place of why: one thread's failure interrupts the others.
bool hides_its_cause(const Error& error);

}  // namespace tidegate
