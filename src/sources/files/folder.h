#pragma once

#include <memory>
#include <vector>

#include "sources/source.h"
#include "store/store.h"

namespace tidegate {

// The folder or bucket that `source.url` names.
class Folder {
 public:
  // `own` are the URIs of folders that we write to, whose files are never read back.
  static Result<Folder> open(const SourceSpec& spec, const Names& own);

  Store& store() const { return *store_; }
  const std::string& identity() const { return identity_; }

  // One for each subfolder that has files of a known format, and for each such file at the top.
  Result<std::vector<TableName>> list_tables() const;

  // In no order. It may leave out those whose paths do not sort after `after`.
  Result<std::vector<Object>> files_of(const TableSpec& spec, const std::string& after) const;

 private:
  Result<std::vector<Object>> find(const std::string& folder, const Search& search) const;

  std::shared_ptr<Store> store_;
  std::string identity_;
  Names own_;
};

// What a table's files are called, for messages.
std::string pattern_of(const TableSpec& spec);

}  // namespace tidegate
