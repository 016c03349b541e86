#pragma once

#include <functional>
#include <optional>

#include "base/changes.h"
#include "sources/values/value_rows.h"

namespace tidegate {

inline constexpr const char* version_column = "_sdc_table_version";

// Turns one stream's records into batches. Their types only ever widen, and never within a batch.
class StreamRows {
 public:
  // `spec` must outlive it. `known` is what the table holds so far, and `key` is for a tap that declares none.
  StreamRows(const TableSpec& spec, Evidence known, Names key, VisitChanges on_changes);

  // Takes a SCHEMA message.
  Result<void> declare(const JsonValue& message);

  // `version` may be null.
  Result<void> append(const JsonValue& record, const JsonValue* version, bool was_mended);

  // Passes on the records that it holds. After a failure, those before the one that failed.
  Result<void> flush();

  // Makes it begin, with the columns known so far, if no message has.
  Result<void> start() { return rows_ ? Result<void>() : fit_columns(); }

  // Makes it begin as if it had itself taken the records that `known` is of.
  Result<void> go_on() {
    return start().transform([this] { goes_on_ = true; });
  }

  bool has_begun() const { return rows_.has_value(); }
  int64_t count() const { return count_; }
  const Evidence& columns() const { return columns_; }
  const Names& key() const { return key_; }
  Schema schema() const;

  std::map<std::string, int64_t> losses() const;  // So far.
  const Names& notes() const { return notes_; }

 private:
  Result<void> fit_columns();

  const TableSpec& spec_;
  Evidence columns_;
  Names key_;
  VisitChanges on_changes_;
  std::string declared_;                     // Some taps repeat their SCHEMA before every record.
  std::optional<std::string> seen_version_;  // The last that `columns_` has seen. Most records repeat it.
  std::optional<ValueRows> rows_;
  std::vector<Change> kinds_;
  bool may_delete_ = false;
  bool goes_on_ = false;
  int64_t count_ = 0;
  ReadStats earlier_;
  Names notes_;
};

}  // namespace tidegate
