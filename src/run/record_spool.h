#pragma once

#include <deque>
#include <memory>

#include "base/changes.h"
#include "lake/load.h"
#include "lake/spill.h"
#include "sources/source.h"

namespace tidegate {

// Where the spools of one tap keep their rows: the first in memory, and the rest in a temporary file.
class SpoolRoom {
 public:
  int64_t bytes() const { return bytes_; }

  // What is in it now is on its way out.
  void renew() { *this = {}; }

 private:
  friend class RecordSpool;

  int64_t bytes_ = 0;
  std::shared_ptr<Spill> spill_ = std::make_shared<Spill>(nullptr);
};

// Writes what `for_each` shows it, as the only task of `load`, whose rows have `columns` or narrower ones.
Result<Staged> write_records(Load& load, const Schema& columns, const TableSpec& spec,
                             const std::function<Result<void>(const VisitChanges&)>& for_each);

// One table's upserts and deletes, kept until they can be committed. Later ones may have wider types than earlier.
class RecordSpool {
 public:
  Result<void> add(Changes changes, SpoolRoom& room);

  // Takes out the first so many.
  RecordSpool split_off(int64_t count);

  int64_t size() const;

  Result<void> for_each(const VisitChanges& visit) const;

 private:
  struct Entry {
    Batch held;  // Unless it is parked.
    Schema schema;
    std::shared_ptr<Spill> spill;
    Spill::Piece piece;
    int64_t first = 0;  // Which of the batch's rows are meant.
    std::vector<Change> kinds;
  };

  std::deque<Entry> entries_;
};

}  // namespace tidegate
