#pragma once

#include <memory>

#include "base/cluster.h"

// Both ends of `run --executor spark`. Between them lies spark_job.py, whose head describes how they speak.
namespace tidegate {

struct SparkOptions {
  std::string program;                          // Our path, which workers may have too.
  std::string version;                          // Theirs must be the same.
  std::function<void(const std::string&)> say;  // From any thread.
};

// One Spark application, which is started when it is first needed and ends with this object.
std::unique_ptr<Cluster> open_spark(SparkOptions options);

using DoTask = std::function<Result<Json>(const std::string& kind, const Json& setup, const Json& task)>;

// All that a worker's process does, between its standard input and output. Gives its exit status.
int serve_spark_task(const std::string& version, const DoTask& do_task);

}  // namespace tidegate
