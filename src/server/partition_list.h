#pragma once

#include <array>

#include "models/partition.h"
#include "server/exchange.h"

namespace tidegate::web {

// A model's partitions as the next run would find them, ready to be searched, sorted and shown a page at a time.
class PartitionList {
 public:
  PartitionList(Partitions partitions, Names warnings, Micros listed_at);

  Result<Json> page(const Request& request) const;

 private:
  static constexpr std::array states{"done", "new", "modified", "errored", "vanished"};

  struct Row {
    Partition partition;  // Without its data, which as text takes a fraction of the memory.
    std::string data;
    std::string label;
  };

  void sort();
  void summarise();
  std::vector<bool> find(const std::string& wanted) const;

  std::vector<Row> rows_;
  std::vector<uint8_t> states_;
  std::map<std::string, std::vector<uint32_t>> orders_;
  std::string words_;           // What can be searched for, row by row, each ended by a zero byte,
  std::vector<size_t> starts_;  // and where each row starts.
  Json summary_;
};

}  // namespace tidegate::web
