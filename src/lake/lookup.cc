#include "lake/lookup.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "base/permits.h"
#include "iceberg/schema.h"
#include "lake/file_reader.h"
#include "lake/table.h"

namespace tidegate {
namespace {

// Sorting the incoming values of a column pays only for the first few.
constexpr size_t pruning_columns = 8;

// Many files of many tables may be waiting for a bucket. This bounds how many row groups are in memory meanwhile.
Permits& decoding_permits() {
  static Permits permits(std::max(usable_cores(), 4));
  return permits;
}

class KeySearch {
 public:
  explicit KeySearch(const Lookup& lookup) : lookup_(lookup), threads_(lookup.threads) {
    for (size_t i = 0; i < lookup.key.size(); ++i) {
      key_.push_back(lookup.stored.field(lookup.key[i]).get());
      const arrow::ArrayData& values = *lookup.index.key()[i];
      if (i < pruning_columns || arrow::is_temporal(values.type->id())) {
        wanted_.emplace_back(key_.back(), ValueSet(values));
      }
    }
  }

  Result<std::vector<Match>> in_file(uint32_t index) const {
    const StoredFile& file = lookup_.files[index];
    std::vector<Match> matches;
    if (!may_hold_a_key([&](const arrow::Field& field) { return bounds_in_manifest(file.data, field); }))
      return matches;

    const auto reader = TG_TRY(DataFileReader::open(lookup_.folder, file.data));
    std::vector<int> groups;
    for (int group = 0; group < reader->groups(); ++group) {
      if (may_hold_a_key([&](const arrow::Field& field) { return reader->bounds(group, field); }))
        groups.push_back(group);
    }
    TG_TRY(reader->fetch_ahead(groups, key_));
    std::optional<Positions> deleted;
    for (const int group : groups) {
      TG_TRY(check_interrupt());
      const auto first_row = static_cast<uint32_t>(reader->first_row(group));
      std::vector<Match> found = TG_TRY(decoding([&] { return match_keys(*reader, group); }));
      if (found.empty()) continue;
      if (!deleted) deleted = TG_TRY(read_deletes(lookup_.folder, file));
      std::erase_if(found, [&](const Match& match) { return deleted->contains(first_row + match.position); });

      TG_TRY(decoding([&] { return compare(*reader, group, found); }));
      if (lookup_.with_history) TG_TRY(decoding([&] { return read_history(*reader, group, found); }));
      for (Match& match : found) {
        match.file = index;
        match.position += first_row;
        matches.push_back(match);
      }
    }
    return matches;
  }

 private:
  template <typename Step>
  std::invoke_result_t<Step> decoding(const Step& step) const {
    Permit own(threads_);
    Permit shared(decoding_permits());
    own.take();
    shared.take();
    return step();
  }

  template <typename BoundsOf>
  bool may_hold_a_key(const BoundsOf& bounds_of) const {
    return std::ranges::all_of(wanted_,
                               [&](const auto& entry) { return entry.second.may_meet(bounds_of(*entry.first)); });
  }

  // Positions are within the row group, here and in the two functions below.
  Result<std::vector<Match>> match_keys(DataFileReader& reader, int group) const {
    KeyIndex::Columns keys;
    for (const arrow::Field* field : key_) keys.push_back(TG_TRY(reader.read(group, *field))->data());
    const std::vector<KeyIndex::Hit> hits = lookup_.index.probe(keys);
    std::vector<Match> found;
    found.reserve(hits.size());
    for (const auto [position, row] : hits) found.push_back({.row = row, .position = position});
    return found;
  }

  Result<void> compare(DataFileReader& reader, int group, std::vector<Match>& matches) const {
    // A changed row usually has a new time, beyond all of its row group's. That shows without reading anything.
    for (const int column : lookup_.compared) {
      const arrow::ArrayData& incoming = *lookup_.rows.column_data()[column];
      const Bounds bounds = reader.bounds(group, *lookup_.stored.field(column));
      for (Match& match : matches) {
        const auto value = match.same ? integer_at(incoming, match.row) : std::nullopt;
        if (value && bounds.excludes(*value)) match.same = false;
      }
    }
    for (const int column : lookup_.compared) {
      if (std::ranges::none_of(matches, &Match::same)) break;
      const arrow::ArrayData& incoming = *lookup_.rows.column_data()[column];
      const auto stored = TG_TRY(reader.read(group, *lookup_.stored.field(column)));
      for (Match& match : matches) {
        match.same = match.same && same_value(incoming, match.row, *stored->data(), match.position);
      }
    }
    return {};
  }

  Result<void> read_history(DataFileReader& reader, int group, std::vector<Match>& matches) const {
    const arrow::StringArray ops(TG_TRY(reader.read(group, *lookup_.stored.GetFieldByName(op_column)))->data());
    const arrow::Int64Array seqs(TG_TRY(reader.read(group, *lookup_.stored.GetFieldByName(seq_column)))->data());
    for (Match& match : matches) {
      match.is_delete = ops.GetView(match.position) == "delete";
      match.seq = seqs.Value(match.position);
    }
    return {};
  }

  const Lookup& lookup_;
  mutable Permits threads_;
  std::vector<const arrow::Field*> key_;
  std::vector<std::pair<const arrow::Field*, ValueSet>> wanted_;
};

}  // namespace

Result<std::vector<Match>> find_matches(const Lookup& lookup) {
  if (lookup.files.empty()) return {};
  const KeySearch search(lookup);
  std::vector<std::vector<Match>> by_file(lookup.files.size());
  const int threads = std::max(lookup.threads, concurrent_requests(lookup.folder.store()));
  TG_TRY(parallel_for(by_file.size(), threads, [&](size_t file) -> Result<void> {
    by_file[file] = TG_TRY(search.in_file(static_cast<uint32_t>(file)));
    return {};
  }));
  std::vector<Match> matches;
  for (const auto& some : by_file) matches.insert(matches.end(), some.begin(), some.end());
  return matches;
}

std::vector<const Match*> current_versions(const std::vector<Match>& matches, size_t rows) {
  std::vector<const Match*> current(rows);
  for (const Match& match : matches) {
    if (current[match.row] == nullptr || match.seq > current[match.row]->seq) current[match.row] = &match;
  }
  std::ranges::replace_if(current, [](const Match* match) { return match != nullptr && match->is_delete; }, nullptr);
  return current;
}

Bounds bounds_in_manifest(const iceberg::DataFile& file, const arrow::Field& field) {
  const auto stats = file.columns.find(iceberg::field_id(field));
  if (stats == file.columns.end()) return {};
  return {.lower = stats->second.lower, .upper = stats->second.upper, .may_have_null = stats->second.nulls != 0};
}

}  // namespace tidegate
