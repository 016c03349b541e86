#include "models/ledger.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/packed.h"
#include "base/random.h"

namespace tidegate {
namespace {

// Packed, a line of JSON for each partition.
constexpr std::string_view ledger_mark = "tidegate-partitions";
constexpr int ledger_version = 1;

Result<std::string> encode(const Partitions& partitions) {
  std::string text;
  for (const Partition& partition : partitions) text += compact_json(encode_partition(partition)) + '\n';
  return pack(ledger_mark, ledger_version, text);
}

Result<Partitions> decode(const std::string& bytes) {
  return catching([&]() -> Result<Partitions> {
    const std::string text = TG_TRY(unpack(ledger_mark, ledger_version, bytes));
    Partitions partitions;
    for (const std::string_view line : split(text, '\n')) {
      if (!line.empty()) partitions.push_back(decode_partition(TG_TRY(parse_json(line))));
    }
    return partitions;
  });
}

bool is_named(const Table& table, std::string_view name) {
  const auto names_it = [&](const iceberg::Properties& properties) {
    return properties.contains(state_key) && properties.at(state_key).contains(name);
  };
  return names_it(table.metadata().properties()) ||
         std::ranges::any_of(table.metadata().snapshots(),
                             [&](const auto& entry) { return names_it(entry.second.summary); });
}

}  // namespace

Json encode_partition(const Partition& partition) {
  return Json::array({partition.key, partition.data, partition.fingerprint, partition.range.least,
                      partition.range.greatest, static_cast<int>(partition.status), partition.has_vanished,
                      partition.rows, value_or_null(partition.executed_at), partition.elapsed,
                      partition.error ? Json::array({partition.error->message, partition.error->hint}) : Json()});
}

Partition decode_partition(const Json& json) {
  const Json& error = json.at(10);
  return {.key = json.at(0).get<std::string>(),
          .data = json.at(1),
          .fingerprint = json.at(2).get<std::string>(),
          .range = {json.at(3).get<int64_t>(), json.at(4).get<int64_t>()},
          .status = static_cast<Partition::Status>(json.at(5).get<int>()),
          .has_vanished = json.at(6).get<bool>(),
          .rows = json.at(7).get<int64_t>(),
          .executed_at = json.at(8).is_null() ? std::nullopt : std::optional(json.at(8).get<Micros>()),
          .elapsed = json.at(9).get<Micros>(),
          .error = error.is_null() ? std::nullopt
                                   : std::optional(Error{.message = error.at(0).get<std::string>(),
                                                         .hint = error.at(1).get<std::string>()})};
}

Json ModelPosition::to_json() const {
  Json versions = Json::object();
  for (const auto& [title, version] : inputs)
    versions[title] = Json::array({version.snapshot, version.columns, version.definition});
  int64_t total = 0;
  std::string others;
  for (const auto& [status, count] : counts) {
    total += count;
    if (status != "done") others += fmt::format(", {} {}", thousands(count), status);
  }
  return {{"shown", ledger.empty() ? "" : counted(total, "partition") + others},
          {"entry", {{"partitions", counts}, {"state", state}}},
          {"definition", definition},
          {"shape", shape},
          {"inputs", versions},
          {"first_build", is_first_build},
          {"state_is_due", state_is_due},
          {"ledger", ledger},
          {"listing", listing}};
}

Result<ModelPosition> ModelPosition::from_json(const Json& json) {
  const auto read = [&]() -> Result<ModelPosition> {
    ModelPosition position{.definition = json.at("definition").get<std::string>(),
                           .shape = json.at("shape").get<std::string>(),
                           .is_first_build = json.at("first_build").get<bool>(),
                           .state = json.at("entry").at("state"),
                           .state_is_due = json.at("state_is_due").get<bool>(),
                           .ledger = json.at("ledger").get<std::string>(),
                           .listing = json.at("listing").get<std::string>(),
                           .counts = json.at("entry").at("partitions").get<std::map<std::string, int64_t>>()};
    for (const auto& [title, version] : json.at("inputs").items())
      position.inputs[title] = {version.at(0).get<int64_t>(), version.at(1).get<std::string>(),
                                version.at(2).get<std::string>()};
    return position;
  };
  return within("its bookmark cannot be read", catching(read), "restore its newest metadata file from a backup");
}

Result<Partitions> Ledgers::read(const std::string& name) const {
  if (name.empty()) return Partitions();
  Result<Partitions> partitions = store_.get(join_path(folder_, name)).and_then(decode);
  if (!partitions && partitions.error().kind == ErrorKind::not_found)
    partitions = fail(ErrorKind::damaged, "it is missing");
  return within(
      fmt::format("its list of partitions, {}, cannot be read", printable(store_.uri(join_path(folder_, name)))),
      std::move(partitions), "restore it from a backup, or rebuild the model with `run --full`");
}

Result<std::string> Ledgers::write(const Partitions& partitions) const {
  std::string name = random_uuid();
  TG_TRY(store_.put(join_path(folder_, name), TG_TRY(encode(partitions))));
  return name;
}

Result<Partitions> Ledgers::read_failures(const std::string& definition) const {
  const std::optional<std::string> bytes = TG_TRY(get_if_present(store_, failures_path(definition)));
  return bytes ? within(printable(store_.uri(failures_path(definition))), decode(*bytes), "remove it") : Partitions();
}

Result<void> Ledgers::write_failures(const std::string& definition, const Partitions& partitions) const {
  return store_.put(failures_path(definition), TG_TRY(encode(partitions)));
}

Result<void> Ledgers::forget_failures(const std::string& definition) const {
  return store_.remove(failures_path(definition));
}

Result<void> Ledgers::remove_if_unused(const Table& table, const std::string& name) const {
  return name.empty() || is_named(table, name) ? Result<void>() : store_.remove(join_path(folder_, name));
}

Result<void> Ledgers::sweep(const Table& table) const {
  const std::vector<Object> objects = TG_TRY(store_.list_all(folder_));
  Names unused;
  for (const Object& object : objects) {
    // A younger one may be that of a commit under way.
    if (now() - object.modified > one_day && !is_named(table, file_name(object.path))) unused.push_back(object.path);
  }
  return remove_all(store_, unused);
}

}  // namespace tidegate
