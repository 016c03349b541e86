#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "sources/column_builder.h"
#include "sources/source.h"
#include "sources/values/evidence.h"
#include "sources/values/json_tape.h"

namespace tidegate {

// Where a column of the input goes. With no type it is left out.
struct Destination {
  std::string from;
  std::string name;
  Type type;
  bool retyped = false;  // The user chose the type, so a number may be rounded to it.
  Evidence evidence;     // Says which text is JSON text.
  bool is_key = false;
};

// The rule of `spec` for a column, or null. Case counts only if it has to.
const ColumnRule* rule_for(const TableSpec& spec, const std::string& column);

Destination destination_of(const TableSpec& spec, const std::string& column, const Evidence& evidence);

// As append_parsed. A time with no offset is in `zone`, if it is to be an instant, and digits beyond a microsecond
// are cut off and counted.
Misfit append_text(ColumnBuilder& column, std::string_view text, bool may_round, const std::string& zone);

// The error for a value that `column` cannot hold.
std::unexpected<Error> refuse_value(const Destination& column, std::string_view value, Misfit misfit);

Result<void> check_width(const Evidence& columns);

std::unexpected<Error> refuse_null_key(const std::string& column);

// Collects rows of text or JSON values. After a failure it takes no more, and gives the rows before that one.
class ValueRows {
 public:
  // `spec` must outlive it.
  ValueRows(const TableSpec& spec, std::vector<Destination> columns);

  const std::vector<Destination>& columns() const { return columns_; }
  const Schema& schema() const { return schema_; }
  int64_t size() const { return rows_; }

  // A row is one value for each column that is not left out, and then end_row.
  ColumnBuilder* builder(size_t column) { return slots_.members[column].builder; }
  Result<void> end_row();

  // Or it is an object, whose missing keys are NULL. `extra`, unless it is null, is one more member.
  Result<void> append(const JsonValue& record, const JsonValue* extra = nullptr);
  Result<void> append_some(const JsonValue& record, const Names& keys);  // Leaves the other columns NULL.

  // Counts a record for which JsonTape::was_mended, or refuses it if the table is strict.
  Result<void> count_mended();

  Batch finish();  // The rows since the last call.
  void count_losses(ReadStats& stats) const;

 private:
  struct Slot {
    std::string key;
    ColumnBuilder* builder = nullptr;
    bool holds_json = false;
    std::vector<Slot> members;
    std::unordered_map<std::string, size_t> places;

    void fill(ColumnBuilder& column, const Evidence* evidence);
    Slot* find(std::string_view name, size_t& next);
  };

  Misfit append(Slot& slot, const JsonValue& value, bool may_round);
  Misfit append_members(Slot& slot, const JsonValue& value, bool may_round);
  Result<void> append_member(const JsonValue& member, size_t& next);
  Result<void> fill_row();

  const TableSpec& spec_;
  std::vector<Destination> columns_;
  Schema schema_;
  std::vector<ColumnBuilder> builders_;
  std::vector<size_t> keys_;
  Slot slots_;
  int64_t rows_ = 0;
  int64_t mended_ = 0;
};

}  // namespace tidegate
