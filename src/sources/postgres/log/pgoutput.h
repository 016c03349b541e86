#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sources/postgres/log/position.h"

// The messages of version 1 of Postgres's logical replication protocol. In it a transaction is sent whole, once it
// has committed, so rolled-back work never arrives.
namespace tidegate::postgres::pgoutput {

enum class Tag : char {
  begin = 'B',
  commit = 'C',
  relation = 'R',
  insert = 'I',
  update = 'U',
  remove = 'D',
  truncate = 'T',
  type = 'Y',
  origin = 'O',
};

// A table as it was for the changes that follow.
struct Relation {
  struct Column {
    std::string name;
    uint32_t type = 0;
    bool identifies = false;  // Its old value comes with an update or a delete.
  };

  std::vector<Column> columns;
  bool sends_whole_rows = false;
};

struct Value {
  enum class Kind : char { null = 'n', unsent = 'u', text = 't' };

  Kind kind = Kind::null;
  std::string_view text;

  bool operator==(const Value&) const = default;
};

// One is used again for each message. Which members hold depends on the tag, and values point into the message.
struct Message {
  Tag tag = Tag::origin;
  Lsn lsn = 0;                   // Of a begin, where its commit record starts. Of a commit, where that ends.
  std::vector<uint32_t> tables;  // One, but for a truncate.
  Relation relation;
  std::vector<Value> old_row;  // Empty if none was sent.
  std::vector<Value> new_row;

  Result<void> parse(std::string_view bytes);
};

std::unexpected<Error> broken_stream();

}  // namespace tidegate::postgres::pgoutput
