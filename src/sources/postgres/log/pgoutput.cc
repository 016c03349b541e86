#include "sources/postgres/log/pgoutput.h"

#include <bit>
#include <cstring>

namespace tidegate::postgres::pgoutput {
namespace {

// Past the end of its bytes it gives zeros, and remembers that.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }
  void expect(bool condition) { ok_ = ok_ && condition; }

  std::string_view bytes(size_t count) {
    expect(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename Int>
  Int number() {
    Int value = 0;
    if (const std::string_view taken = bytes(sizeof value); ok_) std::memcpy(&value, taken.data(), sizeof value);
    return std::byteswap(value);
  }

  std::string_view name() {
    const std::string_view taken = bytes(rest_.find('\0'));
    bytes(1);
    return taken;
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

void read_row(Reader& in, std::vector<Value>& row) {
  for (auto count = in.number<uint16_t>(); count > 0 && in.ok(); --count) {
    const auto kind = in.number<char>();
    in.expect(kind == 'n' || kind == 'u' || kind == 't');
    row.push_back({static_cast<Value::Kind>(kind), kind == 't' ? in.bytes(in.number<uint32_t>()) : ""});
  }
}

Relation read_relation(Reader& in) {
  in.name();  // Its schema and its name, which may have changed since.
  in.name();
  Relation relation{.sends_whole_rows = in.number<char>() == 'f'};
  for (auto count = in.number<uint16_t>(); count > 0 && in.ok(); --count) {
    Relation::Column& column = relation.columns.emplace_back();
    column.identifies = (in.number<uint8_t>() & 1) != 0;
    column.name = in.name();
    column.type = in.number<uint32_t>();
    in.bytes(4);  // Its modifier.
  }
  return relation;
}

}  // namespace

std::unexpected<Error> broken_stream() {
  return fail("Postgres sent a replication message that cannot be read",
              "check for a proxy between tidegate and the server, then run again");
}

Result<void> Message::parse(std::string_view bytes) {
  Reader in(bytes);
  tag = static_cast<Tag>(in.number<char>());
  tables.clear();
  old_row.clear();
  new_row.clear();
  switch (tag) {
    case Tag::begin:
      lsn = in.number<Lsn>();
      in.bytes(12);  // A time and a transaction id.
      break;
    case Tag::commit:
      in.bytes(9);  // Flags, and where the record starts.
      lsn = in.number<Lsn>();
      in.bytes(8);
      break;
    case Tag::relation:
      tables.push_back(in.number<uint32_t>());
      relation = read_relation(in);
      break;
    case Tag::insert:
    case Tag::update:
    case Tag::remove: {
      tables.push_back(in.number<uint32_t>());
      auto part = in.number<char>();
      if (tag != Tag::insert && (part == 'K' || part == 'O')) {
        read_row(in, old_row);
        if (tag == Tag::remove) break;
        part = in.number<char>();
      }
      in.expect(part == 'N' && tag != Tag::remove);
      read_row(in, new_row);
      break;
    }
    case Tag::truncate: {
      auto count = in.number<uint32_t>();
      for (in.bytes(1); count > 0 && in.ok(); --count) tables.push_back(in.number<uint32_t>());
      break;
    }
    case Tag::type:
    case Tag::origin: return {};
    default: return broken_stream();
  }
  if (!in.ok() || !in.at_end()) return broken_stream();
  return {};
}

}  // namespace tidegate::postgres::pgoutput
