#pragma once

#include <vector>

#include "sources/source.h"

namespace tidegate {

// A stream, as discovery describes it.
struct CatalogStream {
  std::string id;    // What its bookmark is filed under.
  std::string name;  // What its messages call it, unless they use the id.
  std::string schema;
  std::string table;
  Names columns;
  Names key;
  std::optional<Method> method;  // What the tap does unless it is told otherwise.
  bool method_is_forced = false;
  bool is_database_table = false;

  // Whether `wanted` names it: as it is named, or as the table that it reads.
  bool is_named(const TableName& wanted, bool loosely) const;
};

// What `--discover` prints, which goes back to the tap with the user's choices in it.
class TapCatalog {
 public:
  static Result<TapCatalog> parse(std::string_view text);

  const std::vector<CatalogStream>& streams() const { return streams_; }

  // Fails unless the spec names one stream, and only columns that it has.
  Result<size_t> find(const TableSpec& spec) const;

  // With no `method`, it stays the tap's. No stream is selected until this says so.
  void select(size_t stream, const TableSpec& spec, std::optional<Method> method);

  std::string text() const { return compact_json(document_); }

 private:
  Json document_;
  std::vector<CatalogStream> streams_;
};

// The names under which taps file a table: "orders", "public-orders".
bool is_stream_of(std::string_view stream, const TableName& table, bool loosely);

}  // namespace tidegate
