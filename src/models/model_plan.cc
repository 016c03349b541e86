#include "models/model_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "models/glob_partitions.h"
#include "models/table_partitions.h"

namespace tidegate {
namespace {

using Source = PartitionRules::Source;
using Status = Partition::Status;

bool has_no_null(const Partition& partition) { return std::ranges::none_of(partition.data, &Json::is_null); }

void mark_pending(Partition& partition) {
  if (partition.status == Status::done) partition.status = Status::pending;
}

// `known` as `listed` finds them: those first, in their order, and then the others, which `unlisted` gets.
Partitions join_listing(Partitions known, Partitions listed,
                        const std::function<void(Partition&, const Partition&)>& again,
                        const std::function<void(Partition&)>& unlisted) {
  std::unordered_map<std::string, Partition*> by_key;
  for (Partition& partition : known) by_key[partition.key] = &partition;
  for (Partition& partition : listed) {
    const auto found = by_key.extract(partition.key);
    if (!found) continue;
    again(*found.mapped(), partition);
    partition = *found.mapped();
  }
  for (Partition& partition : known) {
    if (!by_key.contains(partition.key)) continue;
    unlisted(partition);
    if (!partition.has_vanished || partition.rows > 0 || partition.executed_at) listed.push_back(std::move(partition));
  }
  return listed;
}

void compare_fingerprints(Partition& known, const Partition& listed) {
  if (known.fingerprint != listed.fingerprint) mark_pending(known);
  known.data = listed.data;
  known.fingerprint = listed.fingerprint;
  known.range = listed.range;
  known.has_vanished = false;
}

class Planning {
 public:
  explicit Planning(const ModelPlanner& planner)
      : planner_(planner), model_(planner.model), rules_(model_.partitions), stored_(planner.stored) {}

  Result<ModelPlan> plan() && {
    TG_TRY(choose_start());
    if (rules_.source == Source::none) plan_.partitions.emplace_back();
    if (rules_.source == Source::glob) TG_TRY(list_files());
    if (rules_.source == Source::sql) TG_TRY(list_rows());
    if (rules_.source == Source::table) TG_TRY(follow_table());
    TG_TRY(check_partition_count(plan_.partitions.size()));
    if (refreshes_all_) std::ranges::for_each(plan_.partitions, mark_pending);
    if (plan_.rebuilds && model_.is_partitioned()) TG_TRY(recall_failures());
    return std::move(plan_);
  }

 private:
  void rebuild(const std::string& cause = "") {
    if (!cause.empty()) plan_.warnings.push_back(cause + ", so it is built again");
    plan_.rebuilds = true;
    plan_.position = {.definition = plan_.position.definition, .shape = model_.shape, .inputs = plan_.position.inputs};
  }

  Result<void> choose_start() {
    ModelPosition& position = plan_.position = stored_.value_or(ModelPosition());
    position.definition = definition_with(model_, planner_.inputs);
    position.shape = model_.shape;
    position.inputs.clear();
    for (const Input& input : planner_.inputs) {
      if (input.is_followed || input.is_watched) position.inputs[input.title] = input.version;
    }
    plan_.keeps_definition = stored_ && stored_->definition == position.definition;
    const std::string full = fmt::format("rebuild it with `tidegate run {} --full`", printable(model_.name()));
    if (!stored_ || planner_.afresh) {
      rebuild();
    } else if (!plan_.keeps_definition && model_.on_change == Model::OnChange::manual && !planner_.accepts_change) {
      return fail(
          "its definition has changed, and its change_mode is manual",
          fmt::format("{}, or keep its rows with `tidegate refresh --model {}`", full, printable(model_.name())));
    } else if (!model_.incremental || (!plan_.keeps_definition && model_.on_change == Model::OnChange::reset)) {
      rebuild(model_.incremental ? "its definition has changed" : "");
    } else if (stored_->shape != model_.shape) {
      return fail("its partitions are of another kind now, which its rows cannot be patched for", full);
    } else {
      if (!plan_.keeps_definition)
        plan_.warnings.emplace_back("its definition has changed, which applies only to what runs from now on");
      watch_inputs();
      // Nothing is greater than NULL, so SQL that went on from such a state would never find a row.
      if (!planner_.has_rows && !model_.state.is_empty() && std::ranges::all_of(position.state, &Json::is_null)) {
        position.is_first_build = true;
        if (!model_.is_partitioned()) rebuild();
      }
    }
    return {};
  }

  void watch_inputs() {
    for (const Input& input : planner_.inputs) {
      const auto before = stored_->inputs.find(input.title);
      // One that has not been watched so far may have changed, unless a new definition has just brought it in.
      const bool is_new = before == stored_->inputs.end();
      if (!input.is_watched || (is_new ? !plan_.keeps_definition : input.has_rows_of(before->second))) continue;
      refreshes_all_ = true;
      plan_.warnings.push_back(
          fmt::format("{} has changed, so every partition is refreshed; `ignore_changes` prevents that", input.title));
    }
  }

  Result<Partitions> known() const { return planner_.ledgers.read(plan_.position.ledger); }

  bool can_rest() const { return !plan_.rebuilds && !refreshes_all_ && !planner_.needs_partitions; }

  Result<void> take_listing(Partitions listed) {
    const bool is_whole = !plan_.is_incremental() || !rules_.text.depends_on_earlier_runs();
    plan_.partitions =
        join_listing(TG_TRY(known()), std::move(listed), compare_fingerprints,
                     [&](Partition& partition) { partition.has_vanished = partition.has_vanished || is_whole; });
    return {};
  }

  Result<void> list_files() {
    const GlobListing files = TG_TRY(GlobListing::list(model_, plan_.scope(), planner_.own));
    plan_.listing = files.digest();
    const bool has_some_to_drop = rules_.drops_vanished && plan_.position.counts.contains("vanished");
    plan_.is_unchanged = can_rest() && plan_.position.listing == plan_.listing && !has_some_to_drop;
    if (plan_.is_unchanged) return {};
    Partitions listed = files.partitions();
    if (listed.empty() && plan_.rebuilds)
      return fail(fmt::format("{}: nothing matches {}", rules_.origin, quote(files.pattern())),
                  "check the glob; in directory and hive mode it must match files");
    return take_listing(std::move(listed));
  }

  Result<Micros> take_watermark(Json& row) const {
    if (!row.contains(rules_.watermark))
      return fail(fmt::format("{}: the partitions have no field {}", rules_.origin, quote(rules_.watermark)),
                  "select it, or change `partitions_watermark`");
    const Json value = row[rules_.watermark];
    row.erase(rules_.watermark);
    const auto time = value.is_string() ? parse_timestamp(value.get<std::string>()) : std::nullopt;
    if (time || value.is_null()) return time ? time->time : INT64_MIN;
    return fail(fmt::format("{}: the watermark {} is not a time", rules_.origin, printable(compact_json(value))),
                "select a timestamp, such as max(updated_at)");
  }

  Result<void> list_rows() {
    Partitions listed;
    std::unordered_map<std::string, Micros> watermarks;
    std::vector<Json> rows = TG_TRY(planner_.sql.rows_of(rules_.text, plan_.scope(), most_model_partitions + 1));
    // Before repeats are joined, or the partitions beyond the limit would seem to have vanished.
    TG_TRY(check_partition_count(rows.size()));
    for (Json& row : rows) {
      const Micros watermark = rules_.watermark.empty() ? 0 : TG_TRY(take_watermark(row));
      const auto [entry, is_new] = watermarks.try_emplace(partition_key(row), watermark);
      entry->second = std::max(entry->second, watermark);
      if (is_new) listed.push_back({.key = entry->first, .data = std::move(row)});
    }
    for (Partition& partition : listed) partition.fingerprint = std::to_string(watermarks.at(partition.key));
    if (listed.empty() && plan_.rebuilds)
      return fail(rules_.origin + ": the SQL gives no partition", "a build needs one at least");
    return take_listing(std::move(listed));
  }

  Result<void> follow_table() {
    const Input& input = *std::ranges::find_if(planner_.inputs, &Input::is_followed);
    TablePartitions table(model_, input, planner_.sql);
    const InputVersion before =
        plan_.rebuilds || !stored_->inputs.contains(input.title) ? InputVersion() : stored_->inputs.at(input.title);
    if (!plan_.rebuilds && before.columns != input.version.columns)
      rebuild(fmt::format("the columns of {} have changed", input.title));
    // Another table may have a say in which partition a row is in.
    const bool goes_by_changes = !plan_.rebuilds && !refreshes_all_;
    if (goes_by_changes && input.has_rows_of(before)) {
      const auto& counts = plan_.position.counts;
      plan_.is_unchanged = can_rest() && !counts.contains("pending") && !counts.contains("errored");
      if (!plan_.is_unchanged) plan_.partitions = TG_TRY(known());
      return {};
    }
    if (!plan_.rebuilds && TG_TRY(may_lack_types())) rebuild();
    if (goes_by_changes && !plan_.rebuilds && table.has_snapshots_to_compare()) {
      if (std::optional<Partitions> changed = TG_TRY(table.changed_since(before.snapshot)))
        return take_changes(*std::move(changed));
      rebuild(fmt::format("the snapshots of {} since its last run are gone", input.title));
    }
    // One that has been emptied is found to be so when its rows are gathered.
    plan_.partitions =
        join_listing(TG_TRY(known()), TG_TRY(table.all()), compare_fingerprints, [](Partition& partition) {
          partition.fingerprint.clear();
          mark_pending(partition);
        });
    if (plan_.rebuilds) std::ranges::stable_partition(plan_.partitions, has_no_null);
    return {};
  }

  // A NULL that a template has put into the SQL gives its column no type worth keeping.
  Result<bool> may_lack_types() const {
    if (!model_.sql.text().contains(".partition")) return false;
    return std::ranges::none_of(TG_TRY(known()), has_no_null);
  }

  Result<void> take_changes(Partitions changed) {
    const auto widen = [](Partition& partition, const Partition& change) {
      partition.range.include(change.range);
      partition.fingerprint.clear();
      mark_pending(partition);
    };
    plan_.partitions = join_listing(TG_TRY(known()), std::move(changed), widen, [](Partition&) {});
    const auto values = [](const Partition& partition) {
      return std::ranges::subrange(partition.data.begin(), partition.data.end());
    };
    std::ranges::sort(plan_.partitions, std::ranges::lexicographical_compare, values);
    return {};
  }

  Result<void> recall_failures() {
    std::unordered_map<std::string, Partition> failed;
    for (Partition& partition : TG_TRY(planner_.ledgers.read_failures(plan_.position.definition)))
      failed[partition.key] = partition;
    for (Partition& partition : plan_.partitions) {
      const auto found = failed.find(partition.key);
      if (found == failed.end()) continue;
      partition.status = Status::errored;
      partition.error = found->second.error;
      partition.executed_at = found->second.executed_at;
    }
    return {};
  }

  const ModelPlanner& planner_;
  const Model& model_;
  const PartitionRules& rules_;
  const std::optional<ModelPosition>& stored_;
  ModelPlan plan_;
  bool refreshes_all_ = false;
};

}  // namespace

Result<ModelPlan> ModelPlanner::plan() const { return Planning(*this).plan(); }

}  // namespace tidegate
