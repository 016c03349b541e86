#pragma once

#include <optional>
#include <string>

#include "run/record.h"

namespace tidegate {

// Hears how a run goes, from any of its threads. A table is named as "pipeline.table".
class Observer {
 public:
  virtual ~Observer() = default;

  // Whether to ask the source how many rows to expect, which costs it a query.
  virtual bool wants_totals() const = 0;

  // Comes again if the table has to be planned again.
  virtual void started(const std::string& table, const std::string& reading, std::optional<int64_t> expected_rows) = 0;
  virtual void advanced(const std::string& table, int64_t rows) = 0;

  // Of what cannot wait for the end of a table, or concerns its whole pipeline.
  virtual void warn(const std::string& subject, const std::string& text) = 0;

  // Also for a table that failed before it started.
  virtual void finished(const std::string& table, const TableRecord& record) = 0;
};

}  // namespace tidegate
