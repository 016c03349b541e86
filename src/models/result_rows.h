#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <vector>

#include "lake/left_batches.h"
#include "lake/spill.h"

namespace tidegate {

// Where results wait for their commit: the first in memory, and the rest in a temporary file. Threads may share it.
struct ResultRoom {
  std::atomic<int64_t> bytes = 0;
  Spill spill{nullptr};
  const Handover* handover = nullptr;  // On a cluster, they wait there.
};

// One partition's rows, in the lake's types. They are written only once they are whole, so one that fails leaves none.
class ResultRows {
 public:
  // `room` must outlive it.
  explicit ResultRows(ResultRoom& room) : room_(&room) {}

  Result<void> add(const Batch& rows);

  // In a task, `leave` puts the rows in the room's handover. Any process can go by their description.
  Result<void> leave();
  bool was_left() const { return !pieces_.empty(); }
  Json describe() const;  // Unless it has rows that it has not left.
  void become(const Json& description);

  const Schema& columns() const { return columns_; }
  int64_t size() const { return size_; }
  int64_t bytes() const { return bytes_; }
  const std::map<std::string, int64_t>& losses() const { return losses_; }

  // Gives its columns the names and types of `fields`, or leaves one out for a null. The inner failure is of a value
  // that would change, and the outer one of the room.
  Result<Result<void>> convert(const std::vector<std::shared_ptr<arrow::Field>>& fields);

  Result<void> for_each(const VisitBatch& visit) const;

 private:
  struct Entry {
    Batch held;  // Unless it is parked.
    Spill::Piece piece;
  };

  Result<Batch> typed_as(const Batch& rows, const std::vector<std::shared_ptr<arrow::Field>>& fields);
  Result<void> keep(const Batch& batch);

  ResultRoom* room_;
  Schema columns_;
  std::vector<Entry> entries_;
  Names pieces_;  // In their place, once it was left.
  int64_t size_ = 0;
  int64_t bytes_ = 0;
  std::map<std::string, int64_t> losses_;
};

}  // namespace tidegate
