#pragma once

#include <vector>

#include "base/types.h"
#include "lake/key_index.h"
#include "lake/stored_file.h"
#include "lake/values.h"

// Finds the stored rows that have the keys of some incoming rows.
namespace tidegate {

// What the index and the matches take for each incoming row, beside its values.
inline constexpr int64_t bytes_to_look_up_a_row = 80;

Bounds bounds_in_manifest(const iceberg::DataFile& file, const arrow::Field& field);

struct Match {
  uint32_t row = 0;   // The first incoming row with this key.
  uint32_t file = 0;  // An index into the stored files.
  uint32_t position = 0;
  bool same = true;  // In every compared column.

  // From the history columns, if they were asked for.
  bool is_delete = false;
  int64_t seq = 0;
};

struct Lookup {
  const iceberg::TableFolder& folder;
  const std::vector<StoredFile>& files;
  const arrow::Schema& stored;  // With field ids. The incoming rows' columns are its first ones.
  const arrow::RecordBatch& rows;
  const KeyIndex& index;
  std::vector<int> key;       // The columns of `index`.
  std::vector<int> compared;  // The columns that decide Match::same.
  bool with_history = false;
  int threads = 1;
};

// Every live stored row with one of the keys. Reads key columns only where bounds allow a match, and another
// column only while some match of that row group could still be the same.
Result<std::vector<Match>> find_matches(const Lookup& lookup);

// For the first of `rows` incoming rows with each key: its newest stored version. Null if that is a delete.
std::vector<const Match*> current_versions(const std::vector<Match>& matches, size_t rows);

}  // namespace tidegate
