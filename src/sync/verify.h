#pragma once

#include "lake/differences.h"
#include "sync/table_steps.h"

namespace tidegate {

struct VerifyOptions {
  Names tables;  // None means all.
  bool keys_only = false;
  bool repairs = false;
  int threads = 1;
};

struct TableVerdict {
  std::string name;
  Method method = Method::full;
  int64_t rows_read = 0;
  int64_t stored_rows = 0;
  Micros duration = 0;
  Findings findings;
  bool is_repaired = false;
  int64_t bytes_written = 0;
  Names notes;
  std::optional<Error> error;

  bool differs() const { return findings.total() > 0 && !is_repaired; }
  std::string summary() const;  // "2 missing, 1 different"
  Json to_json() const;
};

// Compares each table with its source, one after another. A table's failure is in its verdict.
Result<std::vector<TableVerdict>> verify_pipeline(const Pipeline& pipeline, const VerifyOptions& options,
                                                  Observer& observer);

// `detect_deletes`: reads the source's keys, and commits the deletes of the rows that it no longer has.
Result<void> remove_deleted(const DatabaseContext& context, const PipelineTable& spec, Table& table,
                            TableRecord& record);

}  // namespace tidegate
