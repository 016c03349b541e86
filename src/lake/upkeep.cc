#include "lake/upkeep.h"

#include <algorithm>

#include "lake/compaction.h"

namespace tidegate {
namespace {

Result<void> compact_if_due(Table& table, const UpkeepOptions& options, UpkeepDone& done) {
  const iceberg::Snapshot* snapshot = table.metadata().current_snapshot();
  if (snapshot == nullptr || table.layout().plain) return {};
  const auto deletes = snapshot->summary.find("total-delete-files");
  const bool must_clear = options.rewrites && deletes != snapshot->summary.end() && deletes->second != "0";
  if (!options.compacts && !options.thorough && !must_clear) return {};
  const bool thorough = options.thorough || must_clear;
  CompactionRules rules = thorough ? CompactionRules::thorough() : CompactionRules();
  // While every run deletes that share, every run would rewrite the table. So let five runs' deletes gather.
  const double churn = static_cast<double>(options.rows_superseded) / static_cast<double>(table.state()->rows + 1);
  if (!thorough) rules.deleted_share = std::clamp(5 * churn, rules.deleted_share, 0.3);
  const Compacted compacted = TG_TRY(compact(table, rules, options.threads, options.before_rewriting));
  done.files_compacted += compacted.files_read;
  done.files_written += compacted.files_written;
  return {};
}

// The table has just been committed, so its metadata file tells the store's time.
Result<void> sweep(const Table& table, std::set<std::string> claimed, UpkeepDone& done) {
  const iceberg::TableFolder& folder = table.folder();
  const std::vector<Object> listed = TG_TRY(folder.store().list_all(folder.path()));
  const auto committed = std::ranges::find(listed, folder.path_of(table.version().file).value_or(""), &Object::path);
  // A catalog may keep that file elsewhere. The newest object is then no later than the store's time.
  Micros store_time = 0;
  for (const Object& object : listed) store_time = std::max(store_time, std::min(object.modified, now()));
  if (committed != listed.end()) store_time = committed->modified;

  done.files_removed += TG_TRY(table.catalog().remove_old_versions(table.version(), listed, store_time));
  const Removed orphans = TG_TRY(remove_orphans(folder, table.metadata(), listed, std::move(claimed), store_time));
  done.orphans_removed += orphans.files;
  done.bytes_freed += orphans.bytes;
  done.swept = true;
  return {};
}

Result<void> expire_if_due(Table& table, const Checkpoints& checkpoints, const UpkeepOptions& options,
                           UpkeepDone& done) {
  if (table.metadata().property("gc.enabled") == "false") return {};
  const Micros time = now();
  const std::set<int64_t> expired = expired_snapshots(table.metadata(), options.retention, time, !options.thorough);
  const Micros unswept_for = time - parse_integer(table.metadata().property(swept_at_key).value_or("")).value_or(0);
  const bool sweeps = options.thorough || unswept_for > (expired.empty() ? 7 * one_day : one_day);
  if (expired.empty() && !sweeps) return {};

  // Before the commit: a checkpoint that is gone by now has had its files committed before ours.
  std::set<std::string> claimed;
  if (sweeps) claimed = TG_TRY(checkpoints.claimed_files());
  const iceberg::TableMetadata before = table.metadata();
  iceberg::TableMetadata next = before;
  next.remove_snapshots(expired);
  if (sweeps) next.set_property(swept_at_key, std::to_string(time));
  const TableState state = *table.state();
  TG_TRY(table.commit(std::move(next), std::nullopt, state));
  done.snapshots_expired += std::ssize(expired);
  TG_TRY(table.publish());

  const Removed removed = TG_TRY(remove_expired_files(table.folder(), before, table.metadata()));
  done.files_removed += removed.files;
  done.bytes_freed += removed.bytes;
  return sweeps ? sweep(table, std::move(claimed), done) : Result<void>();
}

}  // namespace

Json UpkeepDone::to_json() const {
  return {{"files_compacted", files_compacted},     {"files_written", files_written},
          {"snapshots_expired", snapshots_expired}, {"files_removed", files_removed},
          {"orphans_removed", orphans_removed},     {"bytes_freed", bytes_freed}};
}

Result<void> keep_up(Table& table, const Checkpoints& checkpoints, const UpkeepOptions& options, UpkeepDone& done) {
  return table.unless_overtaken(catching([&]() -> Result<void> {
    TG_TRY(compact_if_due(table, options, done));
    TG_TRY(table.publish());
    return expire_if_due(table, checkpoints, options, done);
  }));
}

}  // namespace tidegate
