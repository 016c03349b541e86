#pragma once

#include <roaring/roaring.hh>

#include <vector>

#include "iceberg/snapshot.h"

namespace tidegate {

inline constexpr const char* damage_hint = "restore the file from a backup, or load the table again with `run --full`";

// Row numbers within one data file.
using Positions = roaring::Roaring;

// A data file of a snapshot, with the delete files that may apply to it.
struct StoredFile {
  iceberg::DataFile data;
  std::vector<iceberg::DataFile> deletes;
};

// Fails for what another engine may have written and we cannot apply: equality deletes, and formats not Parquet.
Result<std::vector<StoredFile>> stored_files(const iceberg::Manifests& manifests);

Result<Positions> read_deletes(const iceberg::TableFolder& folder, const StoredFile& file);

// With no read at all, unless another engine's delete files span data files.
Result<int64_t> count_deletes(const iceberg::TableFolder& folder, const StoredFile& file);

// One position delete file for `data`.
Result<iceberg::DataFile> write_deletes(iceberg::NewFiles& files, const iceberg::DataFile& data,
                                        const Positions& positions);

// Calls `take` with the rows of `data` that are not among `skipped`, a row group at a time.
Result<void> scan_file(const iceberg::TableFolder& folder, const iceberg::DataFile& data, const Schema& columns,
                       const Positions& skipped, const VisitBatch& take);

}  // namespace tidegate
