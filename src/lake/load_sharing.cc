// A load whose tasks write in other processes.
#include <algorithm>

#include "base/wire.h"
#include "lake/load.h"

namespace tidegate {

template <>
struct Wire<Positions> {
  static Json write(const Positions& positions) {
    std::string bytes(positions.getSizeInBytes(), '\0');
    positions.write(bytes.data());
    return to_wire(bytes);
  }

  static Positions read(const Json& json) {
    const auto bytes = from_wire<std::string>(json);
    return Positions::readSafe(bytes.data(), bytes.size());
  }
};

template <>
struct Wire<iceberg::PartitionValue> {
  static Json write(const iceberg::PartitionValue& value) {
    if (const auto* number = std::get_if<Int128>(&value))
      return Json::array({to_wire(iceberg::decimal_bytes(*number))});
    return std::holds_alternative<std::string>(value) ? to_wire(std::get<std::string>(value)) : Json();
  }

  static iceberg::PartitionValue read(const Json& json) {
    if (json.is_null()) return {};
    if (json.is_array()) return iceberg::decimal_from_bytes(from_wire<std::string>(json.at(0)));
    return from_wire<std::string>(json);
  }
};

TG_WIRE(iceberg::Transform, kind, width);
TG_WIRE(iceberg::PartitionRule, column, transform);
TG_WIRE(iceberg::ColumnStats, bytes, values, nulls, nans, least, greatest);
TG_WIRE(iceberg::DataFile, content, uri, format, spec_id, partition, rows, bytes, columns, split_offsets, sort_order_id,
        key_metadata);
TG_WIRE(RowCounts, inserted, updated, deleted);
TG_WIRE(Fingerprint, rows, hash);
TG_WIRE(Staged::Adopted, file, gone);
TG_WIRE(Staged, files, adopted, superseded, matched, counts, fingerprint, numbered);
TG_WIRE(Layout, columns, key, mode, plain);
TG_WIRE(Evolution, added, dropped, new_names);
TG_WIRE(RowFilter, column, among, below, from);
TG_WIRE(Load::Options, layout, evolution, partition_by, rewrites, scope, fingerprints, rebuilds, cancels, adds_only,
        repeats, replaced, window, allows_empty, tasks, threads, properties, chunk_bytes, safe_for);

Json Load::describe() const {
  Names lost;
  for (const StoredFile& file : lost_) lost.push_back(file.data.uri);
  return {{"options", to_wire(options_)}, {"metadata", metadata_.next_version()},
          {"replaces", replaces_},        {"lost", to_wire(lost)},
          {"first_seq", first_seq_},      {"started_at", started_at_}};
}

Result<std::unique_ptr<Load>> Load::join(Table& table, const Json& description) {
  std::unique_ptr<Load> load(new Load(table, from_wire<Options>(description.at("options")),
                                      TG_TRY(iceberg::TableMetadata::from_json(description.at("metadata")))));
  load->options_.threads = 1;
  load->replaces_ = description.at("replaces").get<bool>();
  load->first_seq_ = description.at("first_seq").get<int64_t>();
  load->started_at_ = description.at("started_at").get<Micros>();
  // Stored files are known by their index, so both processes must have the same list.
  if (const auto lost = from_wire<Names>(description.at("lost")); !lost.empty()) {
    std::ignore = TG_TRY(load->stored());
    std::erase_if(*load->files_, [&](const StoredFile& file) { return std::ranges::contains(lost, file.data.uri); });
  }
  return load;
}

Json Load::hand_over(const Staged& staged) {
  for (const iceberg::DataFile& file : staged.files) new_files().disown(file.uri);
  for (const Staged::Adopted& one : staged.adopted) new_files().disown(one.file.uri);
  return to_wire(staged);
}

Staged Load::take_over(const Json& handed, bool resumes) {
  auto staged = from_wire<Staged>(handed);
  for (const iceberg::DataFile& file : staged.files) new_files().own_data(file.uri);
  for (const Staged::Adopted& one : staged.adopted) {
    if (!resumes) new_files().own_data(one.file.uri);
  }
  return staged;
}

Json files_to_wire(const std::vector<iceberg::DataFile>& files) { return to_wire(files); }

std::vector<iceberg::DataFile> files_from_wire(const Json& json) {
  return from_wire<std::vector<iceberg::DataFile>>(json);
}

}  // namespace tidegate
