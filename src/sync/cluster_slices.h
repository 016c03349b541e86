#pragma once

#include <deque>
#include <span>

#include "sources/http/recording.h"
#include "sync/shared_load.h"
#include "sync/slice_rows.h"

namespace tidegate {

// Has a cluster fetch and type an endpoint's slices, many at a time, and write each commit's. No row comes here.
// A slice is typed from what those before it have taught. Its task is given a guess of that, and if the guess turns
// out wrong, another task types the recorded pages again.
class ClusterSlices final : public Slices {
 public:
  static constexpr const char* read_task = "slice";
  static constexpr const char* write_task = "write slices";

  // All must outlive it.
  ClusterSlices(const RunContext& context, const PipelineTable& spec, const Table& table, const ApiSettings& api,
                const SliceRules& rules, std::span<const Endpoint::Asking> slices);

  Result<void> read_next(SliceState& state, SliceTally& tally) override;
  Result<Staged> write(Load& load, const Schema& columns) override;
  Result<void> clean_up() override { return handover_.clear(); }

  static Result<Json> do_read(const Json& setup, const Json& task);
  static Result<Json> do_write(const Json& setup, const Json& task);

  struct Task {
    Window slice;
    SliceState before;
    Endpoint::Request request;
    std::optional<Recording> recording;  // Then the API is not asked.
  };

  struct Answer {
    std::optional<Recording> recording;  // Nothing if the API has failed.
    std::optional<Error> error;
    SliceState after;
    SliceTally tally;
    Names pieces;  // Of the rows that it has kept.
  };

 private:
  struct Ahead {
    Task task;
    Answer answer;
  };

  Json setup() const;
  Result<void> fetch_some(const SliceState& state);
  Result<void> type_again(SliceState state);
  Result<void> run(const std::vector<Ahead*>& chosen, const std::string& verb);

  const RunContext& context_;
  SharedLoad shared_;
  std::string title_;
  Handover handover_;
  const ApiSettings& api_;
  const SliceRules& rules_;
  std::span<const Endpoint::Asking> left_;
  std::deque<Ahead> ahead_;
  bool has_guessed_ = false;      // For those.
  std::vector<Names> unwritten_;  // The pieces of each slice.
};

}  // namespace tidegate
