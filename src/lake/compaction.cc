#include "lake/compaction.h"

#include <algorithm>
#include <ranges>

#include "base/parallel.h"
#include "lake/data_writer.h"
#include "lake/transaction.h"

namespace tidegate {
namespace {

constexpr int64_t small_file_bytes = int64_t{32} << 20;
constexpr int64_t tiny_file_bytes = int64_t{8} << 20;
constexpr int64_t least_weight = int64_t{256} << 10;  // Opening a file costs about as much as reading this.

struct Candidate {
  const StoredFile* file;
  int64_t deletes;
  int64_t live_bytes;
};

// Files that are rewritten together.
using Group = std::vector<Candidate>;

// The largest come first in each group, since the first rows decide the encodings.
void pack(std::span<const Candidate> ascending, std::vector<Group>& groups) {
  int64_t room = 0;
  for (const Candidate& candidate : std::views::reverse(ascending)) {
    if (candidate.live_bytes >= room) {
      groups.emplace_back();
      room = target_file_bytes;
    }
    groups.back().push_back(candidate);
    room -= candidate.live_bytes;
  }
}

// How many of the smallest to merge. By tiers, a row is rewritten only each time that its file doubles; and files
// that are not tiny wait until they fill a whole one, so that the few files of a first load stay as they are.
size_t count_to_merge(std::span<const Candidate> ascending, const CompactionRules& rules) {
  size_t count = 0;
  int64_t smaller = 0;
  for (size_t i = 0; i < ascending.size() && ascending[i].live_bytes < small_file_bytes; ++i) {
    const int64_t weight = std::max(ascending[i].live_bytes, least_weight);
    const bool pays = weight <= smaller && (weight < tiny_file_bytes || smaller + weight >= target_file_bytes);
    if (pays || !rules.by_tiers) count = i + 1;
    smaller += weight;
  }
  return count >= rules.least_small_files ? count : 0;
}

std::vector<Group> choose(std::vector<Candidate> candidates, int spec_id, const CompactionRules& rules) {
  std::ranges::sort(candidates, {}, &Candidate::live_bytes);
  std::map<iceberg::Partition, Group> by_partition;
  Group outdated;
  for (const Candidate& candidate : candidates) {
    const iceberg::DataFile& data = candidate.file->data;
    (data.spec_id == spec_id ? by_partition[data.partition] : outdated).push_back(candidate);
  }
  std::vector<Group> groups;
  for (const auto& [partition, files] : by_partition) {
    const size_t merged = count_to_merge(files, rules);
    pack(std::span(files).first(merged), groups);
    // Each by itself, so that it keeps its narrow range of keys.
    for (const Candidate& candidate : std::span(files).subspan(merged)) {
      const double share = static_cast<double>(candidate.deletes) / static_cast<double>(candidate.file->data.rows);
      if (candidate.deletes >= rules.least_deletes && share >= rules.deleted_share) groups.push_back({candidate});
    }
  }
  pack(outdated, groups);

  size_t affordable = 0;
  for (int64_t bytes = 0; affordable < groups.size() && bytes < rules.most_bytes; ++affordable) {
    for (const Candidate& candidate : groups[affordable]) bytes += candidate.file->data.bytes;
  }
  groups.resize(affordable);
  return groups;
}

Result<Compacted> compact_in(Transaction& transaction, Table& table, const CompactionRules& rules, int threads,
                             const std::function<Result<void>()>& before_rewriting) {
  const iceberg::TableFolder& folder = table.folder();
  const iceberg::Manifests& base = *TG_TRY(transaction.base());
  const std::vector<StoredFile> files = TG_TRY(stored_files(base));
  std::vector<Candidate> candidates;
  for (const StoredFile& file : files) {
    const int64_t deletes = TG_TRY(count_deletes(folder, file));
    const Int128 live = Int128{file.data.bytes} * (file.data.rows - deletes) / std::max<int64_t>(file.data.rows, 1);
    candidates.push_back({&file, deletes, static_cast<int64_t>(live)});
  }
  const iceberg::PartitionSpec& spec = *TG_TRY(table.metadata().usable_spec(table.metadata().spec().id));
  const std::vector<Group> groups = choose(candidates, spec.id, rules);

  // What stays is each file that is not rewritten, and the delete files that it needs.
  iceberg::FileChanges changes{.removed = iceberg::live_uris(base), .keeps_rows = true};
  std::set<const StoredFile*> rewritten;
  for (const Candidate& candidate : std::views::join(groups)) rewritten.insert(candidate.file);
  for (const Candidate& candidate : candidates) {
    if (rewritten.contains(candidate.file)) continue;
    changes.removed.erase(candidate.file->data.uri);
    for (const iceberg::DataFile& deletes : candidate.file->deletes) {
      if (candidate.deletes > 0) changes.removed.erase(deletes.uri);
    }
  }
  if (changes.removed.empty()) return Compacted();
  if (before_rewriting) TG_TRY(before_rewriting());

  std::mutex mutex;
  const Schema schema = table.metadata().schema();
  Compacted done{.files_read = std::ssize(changes.removed)};
  TG_TRY(parallel_for(groups.size(), threads, [&](size_t i) -> Result<void> {
    DataWriter writer(transaction.new_files(), schema, spec);
    for (const Candidate& candidate : groups[i]) {
      const Positions deleted = TG_TRY(read_deletes(folder, *candidate.file));
      TG_TRY(scan_file(folder, candidate.file->data, schema, deleted,
                       [&](const Batch& rows) { return writer.write(rows); }));
    }
    std::vector<iceberg::DataFile> written = TG_TRY(writer.finish());
    const std::scoped_lock lock(mutex);
    for (iceberg::DataFile& file : written) done.bytes_written += changes.added.emplace_back(std::move(file)).bytes;
    return {};
  }));
  done.files_written = std::ssize(changes.added);
  const TableState state = *table.state();
  TG_TRY(transaction.commit([](iceberg::TableMetadata&) { return Result<void>(); }, changes, state));
  return done;
}

}  // namespace

Result<Compacted> compact(Table& table, const CompactionRules& rules, int threads,
                          const std::function<Result<void>()>& before_rewriting) {
  Transaction transaction(table, false);
  Result<Compacted> done = catching([&] { return compact_in(transaction, table, rules, threads, before_rewriting); });
  if (const Result<void> cleaned = transaction.clean_up(); !cleaned && !done) {
    done.error().message += "; and " + cleaned.error().message;
  }
  return done;
}

}  // namespace tidegate
