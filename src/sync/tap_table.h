#pragma once

#include <optional>

#include "run/record_spool.h"
#include "sources/singer/stream_rows.h"
#include "sync/table_steps.h"

namespace tidegate {

// A table that a tap's stream fills. One thread may give it messages while another commits what it has handed over.
class TapTable {
 public:
  // What one commit is made of.
  struct Delivery {
    RecordSpool records;
    Evidence columns;
    Schema schema;
    Names key;
    std::optional<int64_t> version;  // Rows of lower ones are deleted afterwards.
    Json bookmark;                   // The tap's, to be shown.
  };

  // `streams` are what the tap may call it. `context` and `room` must outlive it.
  TapTable(const RunContext& context, PipelineTable spec, Names streams, SpoolRoom& room);

  // `key` is the catalog's, if there is one. A failure is in the report, and then the table takes no part.
  void open(const std::optional<Names>& key);

  const PipelineTable& spec() const { return spec_; }
  const Names& streams() const { return streams_; }
  bool is_open() const { return rows_.has_value(); }
  int64_t commits() const { return commits_; }

  // Whether its rows are to take the place of stored ones, which they do only once the tap has sent them all.
  bool replaces() const { return replaces_; }
  bool is_full() const { return spec_.source.method == Method::full; }
  bool needs_every_record() const { return afresh_ || table_->state_is_presumed(); }

  StreamRows& rows() { return *rows_; }
  Result<void> append(const JsonValue& record, const JsonValue* version, const JsonTape& tape, size_t bytes);
  void activate(int64_t version);

  // Some could not be spooled, so no STATE that has come since may be saved.
  bool has_lost_records() const { return has_lost_records_; }

  // A STATE has come after the records so far.
  void cover();

  // A version that is to be activated once the tap has succeeded, and that it will not announce again.
  std::optional<int64_t> awaited_version() const { return awaited_; }
  void await_version(int64_t version) { awaited_ = announced_ = version; }

  // What can be committed now, or all once the tap has succeeded. Nothing if there is no need.
  Result<std::optional<Delivery>> hand_over(bool is_complete, const std::string& state);
  Result<void> commit(const Delivery& delivery);

  void warn(std::string text) { report_.record.warnings.push_back(std::move(text)); }

  // `failure` is that of the run, if it failed.
  TableReport finish(const std::optional<Error>& failure) &&;

 private:
  Result<void> find_start(const std::optional<Names>& key);
  Result<void> write(const Delivery& delivery, bool activates);
  Result<void> try_write(const Delivery& delivery, bool activates);

  const RunContext& context_;
  PipelineTable spec_;
  Names streams_;
  SpoolRoom& room_;
  Micros started_at_ = steady_now();
  bool afresh_ = false;
  bool replaces_ = false;

  // The reading thread's.
  std::optional<StreamRows> rows_;
  RecordSpool spool_;
  int64_t covered_ = 0;
  int64_t handed_over_ = 0;
  int64_t bytes_ = 0;
  bool has_lost_records_ = false;
  std::string last_version_;          // Of a record.
  std::optional<int64_t> activated_;  // By a message after the version's records.
  std::optional<int64_t> announced_;  // By one before them, which holds only once they have all come.
  std::optional<int64_t> awaited_;    // That, as of the last STATE.

  // The committing thread's.
  std::optional<Table> table_;
  Evidence stored_columns_;
  Names dropped_;
  bool whole_ = false;
  bool continues_ = false;
  int64_t commits_ = 0;
  TableReport report_;
};

}  // namespace tidegate
