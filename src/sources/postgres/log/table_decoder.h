#pragma once

#include <set>
#include <vector>

#include "sources/change_collector.h"
#include "sources/postgres/log/pgoutput.h"
#include "sources/postgres/log/text_values.h"

namespace tidegate::postgres {

// A table as it is at the end of a read, and so what its changes must fit.
struct DecodedTable {
  struct Column {
    Output output;
    TextForm form;
    uint32_t type = 0;
    bool is_key = false;
    bool is_new = false;  // The first changes may lack it.
  };

  uint32_t oid = 0;
  Lsn from = 0;
  std::vector<Column> columns;
  Names unwanted;  // Columns that changes may have too: the excluded, and those that have just been dropped.
  std::set<uint32_t> partitions;
  bool strict = false;
  bool will_be_copied = false;  // So a type may have been another, and a partition may have gone.
};

// Turns one table's messages into changes. After a failure it must not be used again.
class TableDecoder {
 public:
  // `sink` must outlive it.
  TableDecoder(DecodedTable table, ChangeSink& sink);

  const DecodedTable& table() const { return table_; }

  // Says which columns the next rows have. One that has been through a change that we cannot follow is
  // ErrorKind::unlogged.
  Result<void> bind(const pgoutput::Relation& relation);
  bool is_bound() const { return !places_.empty(); }
  void unbind() { places_.clear(); }

  // Fails likewise unless the next rows may come from this partition.
  Result<void> check_partition(uint32_t oid, const pgoutput::Relation& partition) const;

  // An insert, update, delete or truncate, of `bytes` bytes.
  Result<void> take(const pgoutput::Message& message, int64_t bytes);

  Result<ReadStats> finish() { return changes_.finish(); }

 private:
  using Row = std::vector<pgoutput::Value>;
  static constexpr size_t missing = SIZE_MAX;

  Result<void> check_identity(const pgoutput::Relation& relation) const;
  Result<void> append_row(const Row& row, const Row& old_row, bool key_only);
  std::string name_row(const Row& row) const;

  DecodedTable table_;
  bool has_key_;
  ChangeCollector changes_;
  std::vector<size_t> places_;  // Of each column in a row.
  size_t width_ = 0;
};

}  // namespace tidegate::postgres
