#pragma once

#include <functional>

#include "base/json.h"
#include "base/text.h"
#include "base/time.h"
#include "models/partition.h"

// SQL never runs in the process that keeps the schedules. Each piece of it gets a `tidegate worker` of its own, which
// can be killed, and whose memory and crash go with it.
namespace tidegate::web {

struct Patience {
  Micros timeout = 0;
  std::function<bool()> is_abandoned;  // May be null.
};

struct Question {
  std::string sql;  // Confined to the lake's tables.
  int64_t limit = 0;
  bool as_csv = false;
};

struct Answer {
  std::string text;  // CSV, or a JSON list of rows, each a list of texts and nulls.
  Json facts;        // "columns", "row_count", "truncated" and "warnings".
};

// Whatever is wrong with the SQL, or takes too long, is ErrorKind::config.
Result<Answer> ask_query(const std::string& project, const Question& question, const Patience& patience);

Result<Partitions> ask_partitions(const std::string& project, const std::string& model, const Patience& patience,
                                  Names& warnings);

// The worker's side: does what its environment says, and gives what it has to print.
std::string do_work(const std::string& project, int threads);

}  // namespace tidegate::web
