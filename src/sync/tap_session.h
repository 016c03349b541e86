#pragma once

#include <deque>
#include <future>
#include <map>
#include <set>

#include "sources/singer/tap.h"
#include "sync/tap_state.h"
#include "sync/tap_table.h"

namespace tidegate {

// A tap's messages, into commits. Those run beside the reading, and each ends by saving the last STATE whose records
// it has covered.
class TapSession {
 public:
  // All three must outlive it.
  TapSession(const RunContext& context, const SourceSpec& source, Tap& tap, TapState saved);
  ~TapSession();

  void know_of(const Names& streams) { streams_.insert(streams.begin(), streams.end()); }

  // A table for a stream that is known beforehand.
  TapTable& add(PipelineTable spec, Names streams, const std::optional<Names>& key);

  // Settles where the tap starts, and gives the state for it, which may be empty. With `is_partial`, the pipeline has
  // tables that take no part.
  Result<std::string> begin(bool is_partial);

  bool has_only_failures() const;

  Tap::Listener listener();
  bool has_heard() const { return has_heard_; }  // Of any stream.
  std::optional<std::string> exchange_state(std::optional<std::string> state) {
    return std::exchange(state_, std::move(state));
  }
  void remember_flag(const std::string& flag) { catalog_flag_ = flag; }

  // Commits what can be, after the tap has come to `outcome`, and gives the outcome of the whole.
  Result<void> end(Result<void> outcome);

  std::vector<TableReport> reports(const std::optional<Error>& failure) &&;

 private:
  struct Round {
    std::vector<std::pair<TapTable*, TapTable::Delivery>> deliveries;
    std::optional<std::string> state;  // To be saved afterwards.
    std::vector<TapTable*> covered;    // The tables whose records it covers.
    std::map<std::string, int64_t> awaited;
    std::set<std::string> left_out;
    bool is_partial = false;
    std::string catalog_flag;
  };

  // What makes the tap send `streams` from their start. Of a state that cannot be split nothing is left.
  std::string without_bookmarks(const std::string& state, const Names& streams) const;

  Result<void> take_line(std::string_view line);
  Result<void> take_message(const JsonValue& message, size_t bytes);
  Result<void> take_for_table(TapTable& table, std::string_view type, const JsonValue& message, size_t bytes);
  Result<TapTable*> table_of(std::string_view stream);
  Result<void> keep_pace();
  Result<Round> next_round(bool is_complete);
  std::optional<std::string> state_to_save(bool is_complete) const;
  Result<void> commit(const Round& round);
  Result<void> wait_for_commit();

  const RunContext& context_;
  const SourceSpec& source_;
  Tap& tap_;
  SpoolRoom room_;
  std::deque<TapTable> tables_;
  std::map<std::string, TapTable*, std::less<>> by_stream_;  // Null for one that is not wanted.
  std::set<std::string> streams_;                            // All that the tap is known to have.
  std::set<std::string> ambiguous_;                          // Names of more than one.
  std::set<std::string> left_out_;                           // It has sent them, and no table takes them.
  std::set<TapTable*> uncovered_;
  bool is_partial_ = false;
  std::string catalog_flag_;

  JsonTape tape_;
  int64_t lines_ = 0;
  bool has_heard_ = false;
  int64_t noise_ = 0;
  size_t unflushed_bytes_ = 0;
  std::string start_;                 // The state that stays if the tap sends none.
  std::optional<std::string> state_;  // The last that it has sent.
  int64_t committed_bytes_ = 0;
  Micros committed_at_ = steady_now();
  bool commit_failed_ = false;

  TapState saved_;  // The committing thread's.
  std::future<Result<void>> committing_;
};

}  // namespace tidegate
