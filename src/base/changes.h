#pragma once

#include <cstdint>
#include <vector>

#include "base/types.h"

// What a change log says of a table's rows, in the form that passes from sources to the lake.
namespace tidegate {

// A table with no key has only inserts and removes, and a remove has the whole row.
enum class Change : uint8_t {
  insert,
  update,  // Of a row whose key stays.
  remove,  // Has the key, and NULL in the other columns.
  move,    // The row that the change just before it removed, under its new key.
};

// Changes in the order in which they were made.
struct Changes {
  // A value that an update or a move left as it was, and that the log does not repeat. Never one of the key.
  struct Unsent {
    uint32_t row = 0;
    uint32_t column = 0;
  };

  Batch rows;
  std::vector<Change> kinds;   // One for each row. The first is never a move.
  std::vector<Unsent> unsent;  // In the order of their rows, which have NULL for them.
};

using VisitChanges = std::function<Result<void>(Changes)>;

class ChangeSink {
 public:
  virtual ~ChangeSink() = default;
  virtual Result<void> take(Changes changes) = 0;
  virtual Result<void> truncate() = 0;
};

}  // namespace tidegate
