#include "server/partition_list.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace tidegate::web {
namespace {

constexpr size_t most_cells = 240;

uint8_t state_of(const Partition& partition) {
  if (partition.has_vanished) return 4;
  if (partition.status == Partition::Status::pending) return partition.executed_at ? 2 : 1;
  return partition.status == Partition::Status::errored ? 3 : 0;
}

// A file's or a folder's path, or else the fields.
std::string label_of(const Json& data) {
  const auto plain = [](const Json& value) {
    return value.is_string() ? value.get<std::string>() : compact_json(value);
  };
  if (data.contains("uri") && data.contains("path")) return plain(data.at("path"));
  Names fields;
  for (const auto& [name, value] : data.items()) fields.push_back(name + "=" + plain(value));
  return join(fields, ", ");
}

}  // namespace

PartitionList::PartitionList(Partitions partitions, Names warnings, Micros listed_at)
    : summary_{{"as_of", format_instant(listed_at)}, {"warnings", std::move(warnings)}} {
  rows_.reserve(partitions.size());
  for (Partition& partition : partitions) {
    const Json data = std::move(partition.data);
    states_.push_back(state_of(partition));
    starts_.push_back(words_.size());
    const Row& row = rows_.emplace_back(std::move(partition), compact_json(data), label_of(data));
    const std::optional<Error>& error = row.partition.error;
    words_ += lower(join({{row.partition.key, row.label, error ? error->message : ""}}, " ")) + '\0';
  }
  sort();
  summarise();
}

void PartitionList::sort() {
  const auto add = [&](const std::string& name, const auto& is_before) {
    std::vector<uint32_t>& order = orders_[name];
    order.resize(rows_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, is_before);
  };
  const auto by = [&](auto member) {
    return [this, member](uint32_t a, uint32_t b) { return rows_[a].partition.*member < rows_[b].partition.*member; };
  };
  add("order", std::less());
  add("data", [&](uint32_t a, uint32_t b) { return ::strverscmp(rows_[a].label.c_str(), rows_[b].label.c_str()) < 0; });
  add("state", [&](uint32_t a, uint32_t b) { return states_[a] < states_[b]; });
  add("key", by(&Partition::key));
  add("rows", by(&Partition::rows));
  add("executed_at", by(&Partition::executed_at));
  add("duration", by(&Partition::elapsed));
}

void PartitionList::summarise() {
  const auto counts = [&](size_t from, size_t to) {
    Json all;
    for (size_t state = 0; state < states.size(); ++state)
      all[states.at(state)] = std::ranges::count(std::span(states_).subspan(from, to - from), state);
    return all;
  };
  summary_["total"] = rows_.size();
  summary_["counts"] = counts(0, rows_.size());
  Json strip = Json::array();
  const size_t cells = std::min(rows_.size(), most_cells);
  for (size_t cell = 0; cell < cells; ++cell) {
    const size_t from = cell * rows_.size() / cells;
    const size_t to = (cell + 1) * rows_.size() / cells;
    strip.push_back({{"from", from},
                     {"to", to},
                     {"first", utf8_prefix(rows_[from].label, 200)},
                     {"last", utf8_prefix(rows_[to - 1].label, 200)},
                     {"counts", counts(from, to)}});
  }
  summary_["strip"] = std::move(strip);
}

std::vector<bool> PartitionList::find(const std::string& wanted) const {
  std::vector<bool> found(rows_.size(), wanted.empty());
  for (size_t row = 0; row < rows_.size() && !wanted.empty(); ++row) {
    const auto* hit = static_cast<const char*>(
        ::memmem(words_.data() + starts_[row], words_.size() - starts_[row], wanted.data(), wanted.size()));
    if (hit == nullptr) break;
    while (row + 1 < rows_.size() && words_.data() + starts_[row + 1] <= hit) ++row;
    found[row] = true;
  }
  return found;
}

Result<Json> PartitionList::page(const Request& request) const {
  Names filters{"all"};
  filters.insert(filters.end(), states.begin(), states.end());
  const auto state = std::ranges::find(filters, TG_TRY(request.choice("state", filters))) - filters.begin() - 1;
  const std::vector<uint32_t>& order =
      orders_.at(TG_TRY(request.choice("sort", {"order", "data", "state", "key", "rows", "executed_at", "duration"})));
  const bool descends = TG_TRY(request.choice("direction", {"asc", "desc"})) == "desc";
  const int64_t from = TG_TRY(request.number("from", 0, 0, INT32_MAX));
  const int64_t to = TG_TRY(request.number("to", INT32_MAX, 0, INT32_MAX));
  const int64_t offset = TG_TRY(request.number("offset", 0, 0, INT32_MAX));
  const int64_t limit = TG_TRY(request.number("limit", 50, 0, 1000));
  const std::vector<bool> found = find(lower(trim(request.parameter("search"))));

  Json shown = Json::array();
  int64_t matches = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    const uint32_t at = order[descends ? order.size() - 1 - i : i];
    if (!found[at] || at < from || at >= to || (state >= 0 && states_[at] != state)) continue;
    if (matches++ < offset || std::ssize(shown) == limit) continue;
    const Row& row = rows_[at];
    const Json data = TG_TRY(parse_json(row.data));
    shown.emplace_back(row.partition.to_json())
        .update({{"data", data},
                 {"label", row.label},
                 {"state", states.at(states_[at])},
                 {"hint", row.partition.error ? row.partition.error->hint : ""}});
  }
  Json json = summary_;
  json["matches"] = matches;
  json["partitions"] = std::move(shown);
  return json;
}

}  // namespace tidegate::web
