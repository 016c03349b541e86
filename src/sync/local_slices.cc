#include "sync/local_slices.h"

namespace tidegate {

LocalSlices::LocalSlices(Observer& observer, std::string title, ApiClient& client, const SliceRules& rules,
                         std::span<const Endpoint::Asking> slices)
    : observer_(observer), title_(std::move(title)), client_(client), rules_(rules), left_(slices) {}

Result<void> LocalSlices::read_next(SliceState& state, SliceTally& tally) {
  const Endpoint::Asking& slice = std::exchange(left_, left_.subspan(1))[0];
  SliceRows rows(rules_, window_of(slice, rules_), state, room_,
                 [this](int64_t count) { observer_.advanced(title_, count); });
  PageListener listener = TG_TRY(rows.listener());
  listener.on_wait = [this](const std::string& text) { observer_.warn(title_, text); };
  Result<void> read = read_pages(client_, *rules_.spec.endpoint, slice, listener);
  state = rows.state();
  tally = rows.tally();
  unwritten_.push_back(std::move(rows.kept()));
  return read;
}

Result<Staged> LocalSlices::write(Load& load, const Schema& columns) {
  const std::deque<RecordSpool> slices = std::exchange(unwritten_, {});
  room_.renew();
  return write_slices(load, columns, rules_, slices.size(),
                      [&](size_t slice, const VisitChanges& visit) { return slices[slice].for_each(visit); });
}

}  // namespace tidegate
