#pragma once

#include <deque>
#include <span>

#include "run/observer.h"
#include "sync/slice_rows.h"

namespace tidegate {

// Fetches and types an endpoint's slices on this machine, one after another.
class LocalSlices final : public Slices {
 public:
  // All but `title` must outlive it.
  LocalSlices(Observer& observer, std::string title, ApiClient& client, const SliceRules& rules,
              std::span<const Endpoint::Asking> slices);

  Result<void> read_next(SliceState& state, SliceTally& tally) override;
  Result<Staged> write(Load& load, const Schema& columns) override;

 private:
  Observer& observer_;
  std::string title_;
  ApiClient& client_;
  const SliceRules& rules_;
  std::span<const Endpoint::Asking> left_;
  SpoolRoom room_;
  std::deque<RecordSpool> unwritten_;
};

}  // namespace tidegate
