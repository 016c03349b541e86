#pragma once

#include <vector>

#include "sources/change_collector.h"
#include "sources/mysql/bytes.h"
#include "sources/mysql/logged_value.h"
#include "sources/mysql/statement.h"

namespace tidegate::mysql {

// A table as the catalog has it at the end of a read, and what is loaded of it.
struct FollowedTable {
  struct Column {
    std::string name;
    ColumnType type;
    bool is_generated = false;
  };

  TableName name;
  std::vector<Column> columns;
  size_t hidden_columns = 0;
  std::vector<Output> outputs;
  Names key;
  bool strict = false;
  bool keeps_versions = false;  // As in LogTable.
  bool key_is_primary = false;
  bool is_mariadb = false;
};

// The rows of one event.
struct RowImages {
  Change kind = Change::insert;
  uint64_t width = 0;
  std::string_view present;        // A bit for each column that the first image of a row has.
  std::string_view present_after;  // For an update, the same of the second.
  std::string_view rows;
};

// Turns one table's events into changes. The log need not name columns, and never gives their whole types. So it
// takes the names that the table had at its position, follows them through the statements that add or drop a column,
// and takes their types from the catalog. That is exact as long as any other statement ends the read.
// After a failure it must not be used again.
class TableChanges {
 public:
  // `table` and `sink` must outlive it.
  TableChanges(const FollowedTable& table, Names columns, ChangeSink& sink);
  TableChanges(const TableChanges&) = delete;
  TableChanges& operator=(const TableChanges&) = delete;

  const Names& columns() const { return columns_; }
  bool has_added() const { return has_added_; }  // A column, whose type in the catalog may not be its first.
  const std::string& map() const { return map_; }

  Result<void> set_map(std::string_view map);  // As for parse_table_map.
  Result<void> take(const RowImages& images);
  Result<void> alter(const std::vector<ColumnStep>& steps);
  Result<void> truncate() { return changes_.truncate(); }

  // Fails unless the columns have become the catalog's, as they must by the end of the log.
  Result<void> check_columns() const;
  Result<ReadStats> finish() { return changes_.finish(); }

 private:
  struct Cell {
    enum class State : uint8_t { absent, null, value };
    State state = State::absent;
    std::string_view bytes;
  };
  using Image = std::vector<Cell>;

  // Where an output comes from. One with no `value` was added to the table later.
  struct Feed {
    size_t place = 0;
    const FollowedTable::Column* column = nullptr;
    bool is_key = false;
    std::optional<LoggedValue> value;
  };

  const FollowedTable::Column* find(std::string_view name) const;
  bool split(Bytes& bytes, std::string_view present, size_t present_count, Image& image) const;
  Result<void> take_update(int64_t bytes);
  Result<void> append_row(const Image& image, Change kind);
  std::unexpected<Error> refuse(size_t output, const Image& image, Misfit misfit);

  const FollowedTable& table_;
  Names columns_;
  bool has_added_ = false;
  ChangeCollector changes_;
  std::string map_;  // The next two are made from it.
  std::vector<LoggedColumn> logged_;
  std::vector<Feed> feeds_;
  Image first_;
  Image second_;
};

}  // namespace tidegate::mysql
