#pragma once

#include <vector>

#include "sources/column_builder.h"
#include "sources/source.h"

// The unit of work that database sources put in their tasks.
namespace tidegate {

struct Output {
  std::string name;
  Type type;
  int wire = 0;          // How it arrives. Each source has its own numbers.
  bool retyped = false;  // By the user.
};

struct RowQuery {
  enum class Purpose {
    upsert,
    remove,
    keep,
    refuse_repeats,  // Its rows are keys that more than one row has.
  };

  Purpose purpose = Purpose::upsert;
  std::string sql;
  std::vector<Output> columns;
  Names naming;  // The columns that name a row in messages.
  bool strict = false;

  Json to_json() const;
  static Result<RowQuery> from_json(const Json& json);
};

Schema schema_of(const std::vector<Output>& columns);

// "id=7", for naming a row in a message: the one value that `column` holds.
std::string describe_value(const Output& output, ColumnBuilder& column);

// The error for a value that does not fit. `row` names its row, and `value` is its text if that can be had.
std::unexpected<Error> refuse_value(const Output& column, std::string_view row, const std::optional<std::string>& value,
                                    std::string_view misfit);

// Adds the values that `builders` have changed by a documented rule to `stats`.
void count_losses(const std::vector<Output>& columns, const std::vector<ColumnBuilder>& builders, ReadStats& stats);

// Gathers a query's rows into batches of bounded size, and hands each to a sink.
class RowCollector {
 public:
  // Both must outlive the collector.
  RowCollector(const RowQuery& query, Sink& sink);

  ColumnBuilder& column(size_t index) { return columns_[index]; }

  // Call once every column has had a value. `bytes` is the row's size as the source sent it.
  Result<void> end_row(int64_t bytes) {
    constexpr int64_t batch_rows = 8192;
    constexpr int64_t batch_bytes = int64_t{4} << 20;
    bytes_ += bytes;
    if (++rows_ < batch_rows && bytes_ < batch_bytes) [[likely]] {
      return {};
    }
    return flush();
  }

  Result<ReadStats> finish();

  std::unexpected<Error> refuse(size_t index, std::string_view row, const std::optional<std::string>& value,
                                std::string_view misfit) const {
    return refuse_value(query_.columns[index], row, value, misfit);
  }

 private:
  Result<void> flush();

  const RowQuery& query_;
  Sink& sink_;
  Schema schema_;
  std::vector<ColumnBuilder> columns_;
  int64_t rows_ = 0;  // In the open batch, as is `bytes_`.
  int64_t bytes_ = 0;
  ReadStats stats_;
};

}  // namespace tidegate
