#include "iceberg/snapshot.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.h"
#include "base/text.h"
#include "iceberg/schema.h"

namespace tidegate::iceberg {
namespace {

using Status = ManifestEntry::Status;

constexpr size_t most_entries = 1000;
constexpr int most_small_manifests = 8;

// An entry of a manifest that has yet to be written. Its file is copied only then, since there may be very many.
struct Listed {
  Status status;
  int64_t snapshot_id, sequence_number, file_sequence_number;
  const DataFile* file;
};

// What a snapshot's summary says of a set of files.
struct Totals {
  int64_t data_files = 0, records = 0, delete_files = 0, position_deletes = 0, bytes = 0;

  void add(const DataFile& file) {
    const bool is_data = file.content == Content::data;
    ++(is_data ? data_files : delete_files);
    (is_data ? records : position_deletes) += file.rows;
    bytes += file.bytes;
  }
};

Properties summarise(const Totals& added, const Totals& removed, const Totals& total, bool replaces_rows) {
  const bool takes_away = replaces_rows || added.delete_files + removed.data_files > 0;
  Properties summary{{"operation", !takes_away ? "append" : added.data_files > 0 ? "overwrite" : "delete"}};
  const auto put = [&](const char* name, int64_t value) { summary[name] = std::to_string(value); };
  put("added-data-files", added.data_files);
  put("added-records", added.records);
  put("added-delete-files", added.delete_files);
  put("added-position-deletes", added.position_deletes);
  put("added-files-size", added.bytes);
  put("deleted-data-files", removed.data_files);
  put("deleted-records", removed.records);
  put("removed-delete-files", removed.delete_files);
  put("removed-position-deletes", removed.position_deletes);
  put("removed-files-size", removed.bytes);
  std::erase_if(summary, [](const auto& entry) { return entry.second == "0"; });
  put("total-data-files", total.data_files);
  put("total-records", total.records);
  put("total-delete-files", total.delete_files);
  put("total-position-deletes", total.position_deletes);
  put("total-equality-deletes", 0);
  put("total-files-size", total.bytes);
  return summary;
}

Result<ManifestFile> store_manifest(const TableMetadata& table, const Snapshot& snapshot,
                                    std::span<const ManifestEntry> entries, NewFiles& files) {
  ManifestFile manifest = TG_TRY(describe_manifest(table, snapshot, entries));
  const std::string bytes = TG_TRY(write_manifest(table, manifest, entries));
  const NewFiles::Name name = files.add_metadata("", "-m0.avro");
  TG_TRY(files.store().put(name.path, bytes));
  manifest.uri = name.uri;
  manifest.bytes = std::ssize(bytes);
  return manifest;
}

// The four-byte bounds of an int that has become a long are legal, but PyIceberg and Polars fail on them.
void widen_bounds(DataFile& file, const arrow::Schema& schema) {
  for (const auto& field : schema.fields()) {
    const auto stats = file.columns.find(field_id(*field));
    if (field->type()->id() != arrow::Type::INT64 || stats == file.columns.end()) continue;
    for (std::optional<std::string>* bound : {&stats->second.lower, &stats->second.upper}) {
      if (*bound && (*bound)->size() == 4) (*bound)->append(4, ((*bound)->back() & 0x80) != 0 ? '\xFF' : '\0');
    }
  }
}

// Avro has no end marker, so a list cut between two blocks reads well. The summary gives it away.
Result<void> check_totals(const Snapshot& snapshot, const std::vector<ManifestFile>& manifests) {
  for (const bool deletes : {false, true}) {
    const auto stated = snapshot.summary.find(deletes ? "total-delete-files" : "total-data-files");
    int64_t listed = 0;
    for (const ManifestFile& manifest : manifests) {
      if (manifest.holds_deletes == deletes) listed += manifest.added.files + manifest.existing.files;
    }
    if (stated != snapshot.summary.end() && parse_integer(stated->second) != listed) {
      return fail(fmt::format("it lists {}, and its snapshot has {}", counted(listed, "file"), stated->second));
    }
  }
  return {};
}

// Fetches the file at `uri` and gives its bytes to `decode`.
template <typename Decode>
std::invoke_result_t<Decode, std::string> fetch(const TableFolder& folder, const std::string& uri,
                                                const Decode& decode) {
  const Result<std::string> path = folder.path_of(uri);
  if (!path) return fail(ErrorKind::damaged, path.error().message, path.error().hint);
  const std::optional<std::string> bytes = TG_TRY(get_if_present(folder.store(), *path));
  if (!bytes) return fail(ErrorKind::damaged, printable(uri) + " is missing");
  auto decoded = decode(*bytes);
  if (decoded) return decoded;
  return fail(ErrorKind::damaged, printable(uri) + " is damaged: " + decoded.error().message, decoded.error().hint);
}

}  // namespace

Result<std::vector<ManifestFile>> list_manifests(const TableFolder& folder, const Snapshot& snapshot) {
  return fetch(folder, snapshot.manifest_list, [&](std::string_view bytes) -> Result<std::vector<ManifestFile>> {
    std::vector<ManifestFile> listed = TG_TRY(read_manifest_list(bytes));
    TG_TRY(check_totals(snapshot, listed));
    return listed;
  });
}

Result<Manifests> read_manifests(const TableFolder& folder, const TableMetadata& table,
                                 std::vector<ManifestFile> files) {
  std::erase_if(files, [](const ManifestFile& file) { return file.added.files + file.existing.files == 0; });
  Manifests manifests(files.size());
  TG_TRY(parallel_for(files.size(), concurrent_requests(folder.store()), [&](size_t i) -> Result<void> {
    auto entries = TG_TRY(
        fetch(folder, files[i].uri, [&](std::string_view bytes) { return read_manifest(table, files[i], bytes); }));
    std::erase_if(entries, [](const ManifestEntry& entry) { return entry.status == Status::deleted; });
    manifests[i] = {.file = std::move(files[i]), .live = std::move(entries)};
    return {};
  }));
  return manifests;
}

Result<Manifests> read_snapshot(const TableFolder& folder, const TableMetadata& table) {
  if (table.current_snapshot() == nullptr) return Manifests();
  return read_manifests(folder, table, TG_TRY(list_manifests(folder, *table.current_snapshot())));
}

std::set<std::string> live_uris(const Manifests& manifests) {
  std::set<std::string> uris;
  for (const Manifest& manifest : manifests) {
    for (const ManifestEntry& entry : manifest.live) uris.insert(entry.file.uri);
  }
  return uris;
}

Result<Snapshot> write_snapshot(const TableMetadata& table, const Manifests& base, const FileChanges& changes,
                                int64_t snapshot_id, NewFiles& files) {
  Snapshot snapshot{.id = snapshot_id, .sequence_number = table.next_sequence_number()};
  if (const Snapshot* parent = table.current_snapshot()) snapshot.parent_id = parent->id;
  const auto goes = [&](const ManifestEntry& entry) {
    return changes.replaces_all || changes.removed.contains(entry.file.uri);
  };
  const auto is_small = [](const Manifest& manifest) { return manifest.live.size() < most_entries / 2; };
  const bool merges = std::ranges::count_if(base, is_small) > most_small_manifests;

  // A manifest is kept unless it loses a file or is one of too many small ones. The rest are written anew.
  Totals added;
  Totals removed;
  Totals total;
  std::vector<ManifestFile> manifests;
  std::map<std::pair<bool, int>, std::vector<Listed>> groups;  // By whether they are deletes, and by spec.
  for (const Manifest& manifest : base) {
    const bool rewritten =
        changes.rewrites_manifests || std::ranges::any_of(manifest.live, goes) || (merges && is_small(manifest));
    // Readers bind a manifest's spec to the schema, which after a replacement may lack its columns.
    const bool vanishes = changes.replaces_all && manifest.file.spec_id != table.spec().id;
    if (!rewritten) manifests.push_back(manifest.file);
    for (const ManifestEntry& entry : manifest.live) {
      (goes(entry) ? removed : total).add(entry.file);
      if (!rewritten || vanishes) continue;
      groups[{manifest.file.holds_deletes, manifest.file.spec_id}].push_back(
          {goes(entry) ? Status::deleted : Status::existing, goes(entry) ? snapshot.id : entry.snapshot_id,
           entry.sequence_number, entry.file_sequence_number, &entry.file});
    }
  }
  for (const DataFile& file : changes.added) {
    groups[{file.content != Content::data, file.spec_id}].push_back(
        {Status::added, snapshot.id, snapshot.sequence_number, snapshot.sequence_number, &file});
    added.add(file);
    total.add(file);
  }
  std::vector<std::span<const Listed>> parts;
  for (auto& [group, entries] : groups) {
    // In the order of their partitions, so that readers can pass over whole manifests.
    std::ranges::stable_sort(entries,
                             [](const auto& a, const auto& b) { return a.file->partition < b.file->partition; });
    for (size_t first = 0; first < entries.size(); first += most_entries) {
      parts.emplace_back(std::span(entries).subspan(first, std::min(most_entries, entries.size() - first)));
    }
  }
  const size_t kept = manifests.size();
  manifests.resize(kept + parts.size());
  TG_TRY(parallel_for(parts.size(), concurrent_requests(files.store()), [&](size_t i) -> Result<void> {
    std::vector<ManifestEntry> entries;
    entries.reserve(parts[i].size());
    for (const auto& [status, added_by, sequence, file_sequence, file] : parts[i]) {
      ManifestEntry& entry = entries.emplace_back(status, added_by, sequence, file_sequence, *file);
      if (changes.rewrites_manifests) widen_bounds(entry.file, *table.schema());
    }
    manifests[kept + i] = TG_TRY(store_manifest(table, snapshot, entries, files));
    return {};
  }));

  const NewFiles::Name list = files.add_metadata(fmt::format("snap-{}-1-", snapshot.id), ".avro");
  TG_TRY(files.store().put(list.path, TG_TRY(write_manifest_list(snapshot, manifests))));
  snapshot.manifest_list = list.uri;
  snapshot.summary = summarise(added, removed, total, changes.replaces_all && snapshot.parent_id);
  if (changes.keeps_rows) snapshot.summary["operation"] = "replace";
  return snapshot;
}

}  // namespace tidegate::iceberg
