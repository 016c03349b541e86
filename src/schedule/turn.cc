#include "schedule/turn.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "run/record.h"
#include "schedule/session_log.h"

namespace tidegate {
namespace {

constexpr int turn_version = 1;
constexpr Micros beat = 15 * one_second;
constexpr Micros margin = 30 * one_second;  // For the work to stop, and for clocks that differ.

std::string folder_of(const std::string& name) { return sessions_folder(name) + "/turn"; }
std::string path_of(const std::string& folder, int64_t number) { return fmt::format("{}/{:012}.json", folder, number); }

Result<std::vector<int64_t>> numbers_in(Store& store, const std::string& folder) {
  std::vector<int64_t> numbers;
  for (const std::string& name : TG_TRY(store.list(folder))) {
    if (const auto number = parse_integer(name.substr(0, name.find(".json")))) numbers.push_back(*number);
  }
  return numbers;
}

Json to_json(const TurnState& state, const std::string& id) {
  Json lines = Json::object();
  for (const auto& [kind, line] : state.standing.lines)
    lines[kind] = {
        {"schedule", line.schedule}, {"next", format_instant(line.next)}, {"due_at", format_instant(line.due_at)}};
  Json holder;
  if (state.holder) {
    holder = state.holder->to_json();
    holder["expires_at"] = format_instant(state.expires_at);
  }
  return {{"version", turn_version},
          {"id", id},
          {"holder", std::move(holder)},
          {"schedules", std::move(lines)},
          {"busy_from", format_instant(state.standing.busy.from)},
          {"busy_to", format_instant(state.standing.busy.to)}};
}

Result<TurnState> from_json(const Json& json) {
  TG_TRY(check_version(json, turn_version));
  TurnState state{.standing = {.busy = {TG_TRY(time_in(json, "busy_from")), TG_TRY(time_in(json, "busy_to"))}}};
  for (const auto& [kind, line] : json.at("schedules").items()) {
    const Micros next = TG_TRY(time_in(line, "next"));
    const Micros due_at = TG_TRY(time_in(line, "due_at"));
    state.standing.lines[kind] = {line.at("schedule").get<std::string>(), next, due_at};
  }
  if (const Json& holder = json.at("holder"); !holder.is_null()) {
    state.holder = ProcessName::from_json(holder);
    state.expires_at = TG_TRY(time_in(holder, "expires_at"));
  }
  return state;
}

std::unexpected<Error> lost() {
  return fail(ErrorKind::interrupted,
              "another process has taken its turn over, since this one could not renew it in time",
              "nothing is lost: that one goes on");
}

}  // namespace

Result<TurnState> read_turn(Store& store, const std::string& name) {
  constexpr int most_attempts = 20;
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    const std::vector<int64_t> numbers = TG_TRY(numbers_in(store, folder_of(name)));
    if (numbers.empty()) return TurnState();
    const std::string path = path_of(folder_of(name), std::ranges::max(numbers));
    const std::optional<std::string> text = TG_TRY(get_if_present(store, path));
    if (!text) continue;  // A later one has come.
    TurnState state = TG_TRY(
        within(store.uri(path) + " cannot be read", catching([&] { return parse_json(*text).and_then(from_json); }),
               "delete it: the schedule then starts anew, and `backfill` runs what it has missed"));
    state.number = std::ranges::max(numbers);
    return state;
  }
  return fail(ErrorKind::unavailable, "its turn keeps changing hands", "run again");
}

Turn::Turn(Store& store, const std::string& name, Host& host, TurnState state)
    : store_(store), host_(host), folder_(folder_of(name)), id_(random_uuid()), state_(std::move(state)) {}

// False if another has that number or a later one.
Result<bool> Turn::write() {
  const Micros start = host_.now();
  state_.expires_at = start + lease;
  const std::string text = compact_json(to_json(state_, id_));
  for (bool is_written = false; !is_written; ++state_.number) {
    const std::string path = path_of(folder_, state_.number + 1);
    const Result<void> put = store_.put_if_absent(path, text);
    if (put) {
      is_written = true;
      continue;
    }
    // It may have landed all the same, or an earlier one of ours may have.
    const std::optional<std::string> found = TG_TRY(get_if_present(store_, path));
    if (!found && put.error().kind != ErrorKind::conflict) return std::unexpected(put.error());
    if (!found || !found->contains(id_)) return false;
    is_written = *found == text;
  }
  if (!state_.holder) return true;
  // A number that has been cleared away can be won again.
  Names older;
  for (const int64_t number : TG_TRY(numbers_in(store_, folder_))) {
    if (number > state_.number) return false;
    if (number < state_.number) older.push_back(path_of(folder_, number));
  }
  sure_until_ = start + lease - margin;
  return remove_all(store_, older).transform([] { return true; });
}

Result<std::unique_ptr<Turn>> Turn::take(Store& store, const std::string& name, Host& host, TurnState state) {
  state.holder = host.self();
  std::unique_ptr<Turn> turn(new Turn(store, name, host, std::move(state)));
  if (!TG_TRY(turn->write())) return nullptr;
  turn->heartbeat_ = host.every(beat, [held = turn.get()] {
    const std::scoped_lock lock(held->mutex_);
    // Why it failed is told by the next call of `confirm` or `save`.
    if (!held->renew() && (held->is_lost_ || held->host_.now() >= held->sure_until_)) held->host_.stop_work();
  });
  turn->watch_ = host.every(beat / 3, [held = turn.get()] {
    if (held->host_.now() >= held->give_up_at_) held->host_.stop_work();
  });
  return turn;
}

Result<void> Turn::renew() {
  if (is_lost_) return lost();
  give_up_at_ = std::max(sure_until_, host_.now() + beat);
  const Result<bool> written = catching([&] { return write(); });
  give_up_at_ = latest_time;
  is_lost_ = !TG_TRY(written);
  return is_lost_ ? lost() : Result<void>();
}

Standing Turn::standing() {
  const std::scoped_lock lock(mutex_);
  return state_.standing;
}

Result<void> Turn::save(Standing standing) {
  const std::scoped_lock lock(mutex_);
  state_.standing = std::move(standing);
  return renew();
}

Result<void> Turn::confirm() {
  const std::scoped_lock lock(mutex_);
  return !is_lost_ && host_.now() < sure_until_ ? Result<void>() : renew();
}

Result<void> Turn::release() {
  heartbeat_.reset();
  watch_.reset();
  const std::scoped_lock lock(mutex_);
  state_.holder.reset();
  return is_lost_ ? Result<void>() : write().transform([](bool) {});
}

}  // namespace tidegate
