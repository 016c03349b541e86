#include "models/refresh.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/interrupt.h"
#include "models/cluster_partitions.h"

namespace tidegate {
namespace {

using Status = Partition::Status;

// Rounds grow, so that a crash loses little and a long run makes few commits.
constexpr Micros first_round = one_second;
constexpr Micros longest_round = one_minute;
constexpr Micros patience_after_signal = 4 * one_second;  // Half of what is left to us.

}  // namespace

Refresh::Refresh(Context context, ModelPlan& plan, std::optional<ModelPosition> stored)
    : context_(std::move(context)),
      model_(context_.model),
      plan_(plan),
      stored_(std::move(stored)),
      writer_(model_, context_.target, context_.table, context_.record, plan.rebuilds, context_.threads),
      is_atomic_(plan.rebuilds && (context_.table.exists() || !model_.incremental)),
      saves_checkpoints_(is_atomic_ && model_.incremental && model_.is_partitioned() && model_.key.empty()) {}

std::string Refresh::checkpoint_settings() const {
  std::string settings = plan_.position.definition;
  for (const Input& input : context_.inputs) settings += fmt::format(" {}", input.version.snapshot);
  return settings;
}

Result<void> Refresh::resume(std::vector<Partition*>& chosen) {
  std::map<std::string, Partition*> left;
  for (Partition* partition : chosen) left[partition->key] = partition;
  TG_TRY(writer_.resume(checkpoint_settings(), [&](const Partitions& saved) {
    const auto still_holds = [&](const Partition& one) {
      return left.contains(one.key) && left.at(one.key)->fingerprint == one.fingerprint;
    };
    if (!std::ranges::all_of(saved, still_holds)) return false;
    for (const Partition& one : saved) *left.extract(one.key).mapped() = one;
    return true;
  }));
  if (const size_t taken =
          std::erase_if(chosen, [&](const Partition* partition) { return !left.contains(partition->key); });
      taken > 0)
    context_.record.warnings.push_back(fmt::format("it goes on from a rebuild that had finished {}",
                                                   counted(static_cast<int64_t>(taken), "partition")));
  return {};
}

void Refresh::drop(const Partition& partition) {
  gone_.insert(partition.key);
  if (partition.rows > 0) replaced_.push_back(partition.key);
}

Result<std::vector<PartitionResult>> Refresh::prepare(const std::vector<Partition*>& chosen) {
  const auto followed = std::ranges::find_if(context_.inputs, &Input::is_followed);
  const bool gathers = followed != context_.inputs.end() && (!chosen.empty() || plan_.rebuilds);
  std::vector<int64_t> sizes(chosen.size(), 1);
  // A cluster's tasks gather their own rows. Here the table then only has to have its name.
  if (gathers && context_.cluster != nullptr) TG_TRY(TablePartitions(model_, *followed, context_.sql).gather({}));
  if (gathers && context_.cluster == nullptr)
    sizes = TG_TRY(TablePartitions(model_, *followed, context_.sql).gather(chosen));
  std::vector<PartitionResult> due;
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (sizes[i] == 0) drop(*chosen[i]);
    if (sizes[i] > 0) due.push_back({.partition = chosen[i], .number = i});
  }
  return due;
}

// The types of a result without rows are often a reader's guess, so they count only when there is no other.
Result<void> Refresh::admit(std::span<PartitionResult> results) {
  std::vector<Result<ResultRows>*> with_rows;
  std::vector<Result<ResultRows>*> without;
  for (PartitionResult& result : results) {
    if (result.succeeded()) ((*result.rows)->size() > 0 ? with_rows : without).push_back(&*result.rows);
  }
  TG_TRY(writer_.admit(with_rows));
  for (Result<ResultRows>* rows : without) {
    if (!writer_.has_columns()) TG_TRY(writer_.admit({&rows, 1}));
  }
  return {};
}

// Gives those that succeeded.
Result<Partitions> Refresh::take(std::span<PartitionResult> results) {
  // Where rows replace others by key, none may overtake a partition that was stopped.
  for (bool has_gap = false; PartitionResult& result : results) {
    has_gap = has_gap || (!result.has_ended() && !model_.key.empty());
    if (has_gap) result.rows.reset();
  }
  TG_TRY(admit(results));
  const bool replaces = !gives_only_news(model_) && model_.is_partitioned();
  Partitions sound;
  for (PartitionResult& result : results) {
    if (result.is_emptied) drop(*result.partition);
    if (!result.rows) continue;
    Partition& partition = *result.partition;
    partition.executed_at = result.started_at;
    partition.elapsed = result.elapsed;
    if (!result.succeeded()) {
      partition.status = Status::errored;
      partition.error = result.rows->error();
      failed_.push_back(&partition);
      continue;
    }
    const ResultRows& rows = **result.rows;
    if (replaces && partition.rows > 0) replaced_.push_back(partition.key);
    partition.rows = rows.size() + (replaces ? 0 : partition.rows);
    partition.status = Status::done;
    partition.error.reset();
    context_.record.rows_read += rows.size();
    context_.record.bytes_read += rows.bytes();
    ++succeeded_;
    sound.push_back(partition);
  }
  return sound;
}

// False if the stored rows have to stay as they are.
Result<bool> Refresh::keep_rows_of_failed() {
  if (failed_.empty() || !context_.table.exists()) return true;
  const Result<Partitions> before = context_.ledgers.read(stored_ ? stored_->ledger : "");
  if (!stored_ || !before || stored_->shape != model_.shape) return false;
  std::map<std::string, int64_t> rows_before;
  for (const Partition& partition : *before) rows_before[partition.key] = partition.rows;
  // Under another definition, a partition's rows may have had another key.
  const auto was_there = [&](const Partition& partition) { return rows_before.contains(partition.key); };
  if (!plan_.keeps_definition && std::ranges::none_of(plan_.partitions, was_there)) return false;
  Names keys;
  for (Partition& partition : plan_.partitions) {
    if (partition.status != Status::errored) continue;
    partition.rows = rows_before[partition.key];
    if (partition.rows > 0) keys.push_back(partition.key);
  }
  if (keys.empty()) return true;
  return plan_.keeps_definition && model_.key.empty() ? writer_.keep_stored(keys) : false;
}

// For a followed table with no rows: what the SQL gives for none.
Result<void> Refresh::find_columns() {
  Partition empty;
  for (const auto& [field, expression] : model_.partitions.by) empty.data[field] = nullptr;
  PartitionResult result{.partition = &empty};
  ResultRoom room;
  std::ignore = TG_TRY(PartitionRunner(model_, plan_.scope(), context_.sql, 1, [](int64_t) {
                       }).run_some({&result, 1}, room, longest_round));
  TG_TRY(context_.sql.check());
  Result<ResultRows> rows = within("its table has no rows, and so no partition to find its columns with", *result.rows);
  if (rows) TG_TRY(writer_.admit(std::array{&rows}));
  return rows.transform([](const ResultRows&) {});
}

Result<void> Refresh::end_round(std::span<PartitionResult> results, bool is_last, bool is_stopping) {
  std::optional<FinishDespiteSignal> despite;
  if (is_stopping) despite.emplace();
  const Partitions sound = TG_TRY(take(results));
  if (!writer_.has_columns() && is_last && failed_.empty()) TG_TRY(find_columns());
  if (!model_.is_partitioned() && sound.empty()) return {};
  // A state that does not depend on our own rows is committed with them.
  if (is_last && failed_.empty() && !model_.state.is_empty() && !reads_itself(model_, model_.state) &&
      (succeeded_ > 0 || plan_.rebuilds))
    TG_TRY(find_state());

  const bool will_commit = writer_.has_columns() && (!is_atomic_ || is_last);
  if (will_commit || (!sound.empty() && (saves_checkpoints_ || !is_stopping)))
    TG_TRY(writer_.stage(results, std::exchange(replaced_, {})));
  if (saves_checkpoints_ && !sound.empty() && (!is_last || !failed_.empty()))
    TG_TRY(writer_.save_checkpoint(checkpoint_settings(), sound));
  if (will_commit && (!is_atomic_ || TG_TRY(keep_rows_of_failed()))) {
    ledger_has_changed_ = ledger_has_changed_ || !results.empty() || !gone_.empty();
    if (is_last && failed_.empty() && succeeded_ > 0 && reads_itself(model_, model_.state))
      plan_.position.state_is_due = true;
    plan_.position.is_first_build = !plan_.is_incremental() && !is_last;
    return commit();
  }
  if (failed_.empty() || (!is_last && !is_stopping)) return {};
  if (context_.table.exists())
    context_.record.warnings.emplace_back(
        "nothing was replaced, because the rows of a failed partition would have been lost");
  Partitions failures;
  for (const Partition* partition : failed_) failures.push_back(*partition);
  return context_.ledgers.write_failures(plan_.position.definition, failures);
}

Result<void> Refresh::commit() {
  ModelPosition position = plan_.position;
  if (model_.is_partitioned() && !plan_.is_unchanged) {
    Partitions kept;
    position.counts.clear();
    for (const Partition& partition : plan_.partitions) {
      if (!gone_.contains(partition.key)) ++position.counts[std::string(kept.emplace_back(partition).status_name())];
    }
    position.listing = std::ranges::any_of(kept, &Partition::is_due) ? "" : plan_.listing;
    const bool is_as_stored = !ledger_has_changed_ && !plan_.rebuilds &&
                              std::ranges::equal(kept, TG_TRY(context_.ledgers.read(position.ledger)), {},
                                                 encode_partition, encode_partition);
    if (!is_as_stored) position.ledger = TG_TRY(context_.ledgers.write(kept));
  }
  Bookmark bookmark = Bookmark::of(model_.home.tables[0].source, {.position = position.to_json()});
  bookmark.reader = Reader::model;
  TG_TRY(writer_.commit(bookmark.to_json()));

  Result<void> tidied = stored_ ? context_.ledgers.remove_if_unused(context_.table, stored_->ledger) : Result<void>();
  if (tidied && plan_.rebuilds && model_.is_partitioned())
    tidied = context_.ledgers.forget_failures(position.definition);
  if (!tidied)
    context_.record.warnings.push_back("an old list of its partitions was left behind: " + tidied.error().message);
  stored_ = plan_.position = std::move(position);
  plan_.rebuilds = is_atomic_ = saves_checkpoints_ = ledger_has_changed_ = false;
  return {};
}

// A run that has to stop still has the cluster write what is finished, but the cluster may have no executor left.
Result<void> Refresh::check_patience() {
  const Result<void> going = context_.sql.check();
  const bool was_signalled = interrupting_signal() != 0;
  if (going && !was_signalled) return {};
  give_up_at_ = std::min(give_up_at_,
                         steady_now() + (was_signalled ? patience_after_signal : std::min(model_.timeout, one_minute)));
  if (steady_now() < give_up_at_) return {};
  return was_signalled
             ? fail(ErrorKind::interrupted, "it was stopped before the cluster had written its last partitions",
                    "nothing is lost: run again")
             : going;
}

Result<void> Refresh::run(std::vector<Partition*> chosen, const std::vector<Partition*>& dropped) {
  for (const Partition* partition : dropped) drop(*partition);
  if (saves_checkpoints_) TG_TRY(resume(chosen));
  PartitionRunner runner(model_, plan_.scope(), context_.sql, context_.threads, context_.on_rows);
  if (!model_.is_partitioned()) context_.cluster = nullptr;
  if (const std::string why = context_.cluster != nullptr ? ClusterPartitions::why_not(model_, runner, chosen) : "";
      !why.empty()) {
    context_.record.warnings.push_back("it runs on this machine, since " + why);
    context_.cluster = nullptr;
  }
  std::vector<PartitionResult> due = TG_TRY(prepare(chosen));
  std::optional<ClusterPartitions> elsewhere;
  const Handover* handover = nullptr;
  if (context_.cluster != nullptr) {
    elsewhere.emplace(*context_.cluster, model_, context_.inputs, context_.sql, runner);
    handover = &writer_.use(*context_.cluster, [this] { return check_patience(); });
  }
  std::span<PartitionResult> left = due;
  // True if it was the last.
  const auto run_round = [&](Micros length) -> Result<bool> {
    ResultRoom room{.handover = handover};
    const std::span<PartitionResult> round = left.first(
        TG_TRY(elsewhere ? elsewhere->run_some(left, room, context_.on_rows) : runner.run_some(left, room, length)));
    left = left.subspan(round.size());
    const bool is_last = left.empty() && std::ranges::all_of(round, &PartitionResult::has_ended);
    const Result<void> going = context_.sql.check();
    TG_TRY(end_round(round, is_last, !going));
    for (PartitionResult& result : round) result.rows.reset();
    if (!is_last) TG_TRY(going);
    return is_last;
  };
  for (Micros length = first_round;; length = std::min(length * 2, longest_round)) {
    const Result<bool> was_last = run_round(length);
    if (const Result<void> cleared = elsewhere ? handover->clear() : Result<void>(); !cleared)
      context_.record.warnings.push_back("the rows that workers made were left behind: " + cleared.error().message);
    if (TG_TRY(was_last)) return {};
  }
}

Result<void> Refresh::find_state() {
  const std::vector<Json> rows = TG_TRY(context_.sql.rows_of(model_.state, plan_.scope(), 1));
  plan_.position.state = rows.empty() ? Json() : rows[0];
  plan_.position.state_is_due = false;
  return {};
}

Result<void> Refresh::save_state() {
  TG_TRY(context_.sql.show_own(context_.table));
  TG_TRY(find_state());
  TG_TRY(writer_.stage({}, {}));
  return commit();
}

}  // namespace tidegate
