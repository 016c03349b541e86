#pragma once

#include <optional>
#include <vector>

#include "base/changes.h"
#include "lake/load.h"
#include "lake/spill.h"
#include "run/executor.h"
#include "run/record.h"

namespace tidegate {

// What the spools of one stream have taken between them.
struct SpoolUsage {
  int64_t bytes = 0;
};

// One table's changes, kept until the stream has come to the end of a transaction: the first of the stream in
// memory, and the rest in a temporary file. So the stream never waits for the lake, and what a broken stream has
// sent is simply dropped.
class ChangeSpool final : public ChangeSink {
 public:
  // `usage` must outlive it.
  ChangeSpool(SpoolUsage& usage, OnRows on_rows) : usage_(usage), on_rows_(std::move(on_rows)) {}

  Result<void> take(Changes changes) override;
  Result<void> truncate() override;

  bool empty() const { return entries_.empty(); }

  // Commits the changes with `bookmark`, and adds to `record`, as Transfer::run does. It uses them up.
  Result<void> apply(Table& table, Load::Options options, const Json& bookmark, const ReadStats& read,
                     TableRecord& record);

 private:
  struct Entry {
    bool truncates = false;
    Changes held;  // Unless it is parked.
    Spill::Piece rows, kinds, unsent;
  };

  Result<Changes> fetch(Entry& entry);

  SpoolUsage& usage_;
  OnRows on_rows_;
  std::vector<Entry> entries_;
  std::optional<Spill> spill_;
};

}  // namespace tidegate
