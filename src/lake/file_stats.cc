#include "lake/file_stats.h"

#include <parquet/metadata.h>
#include <parquet/schema.h>
#include <parquet/statistics.h>

#include <algorithm>

#include "base/text.h"

namespace tidegate {
namespace {

constexpr size_t bound_bytes = 64;

// Parquet stores a decimal as a little-endian integer, or big-endian if it is wider than eight bytes.
std::string decimal_bound(std::string stored, parquet::Type::type physical) {
  if (physical != parquet::Type::FIXED_LEN_BYTE_ARRAY) std::ranges::reverse(stored);
  return iceberg::decimal_bytes(iceberg::decimal_from_bytes(stored));
}

template <typename Physical>
void merge_typed(parquet::Statistics& into, const parquet::Statistics& other) {
  using Typed = parquet::TypedStatistics<Physical>;
  static_cast<Typed&>(into).Merge(static_cast<const Typed&>(other));
}

void merge(parquet::Statistics& into, const parquet::Statistics& other) {
  switch (into.physical_type()) {
    case parquet::Type::BOOLEAN: return merge_typed<parquet::BooleanType>(into, other);
    case parquet::Type::INT32: return merge_typed<parquet::Int32Type>(into, other);
    case parquet::Type::INT64: return merge_typed<parquet::Int64Type>(into, other);
    case parquet::Type::BYTE_ARRAY: return merge_typed<parquet::ByteArrayType>(into, other);
    default: return merge_typed<parquet::FLBAType>(into, other);
  }
}

iceberg::ColumnStats describe_column(const parquet::FileMetaData& footer, int index) {
  const parquet::ColumnDescriptor& column = *footer.schema()->Column(index);
  if (column.physical_type() == parquet::Type::FLOAT || column.physical_type() == parquet::Type::DOUBLE) return {};
  iceberg::ColumnStats stats{.bytes = 0, .values = 0, .nulls = 0};
  const auto whole = parquet::Statistics::Make(&column);
  bool bounded = true;
  for (int group = 0; group < footer.num_row_groups(); ++group) {
    const auto chunk = footer.RowGroup(group)->ColumnChunk(index);
    const auto part = chunk->statistics();
    *stats.bytes += chunk->total_compressed_size();
    *stats.values += chunk->num_values();
    if (!part || !part->HasNullCount()) return {};
    *stats.nulls += part->null_count();
    // Parquet leaves out the bounds of a row group that has a very long value.
    bounded = bounded && (part->HasMinMax() || part->null_count() == chunk->num_values());
    merge(*whole, *part);
  }
  if (!bounded || !whole->HasMinMax()) return stats;

  stats.lower = whole->EncodeMin();
  stats.upper = whole->EncodeMax();
  if (column.logical_type()->is_decimal()) {
    stats.lower = decimal_bound(*stats.lower, column.physical_type());
    stats.upper = decimal_bound(*stats.upper, column.physical_type());
  } else if (column.physical_type() == parquet::Type::BYTE_ARRAY) {
    stats.lower = shorten_lower_bound(*stats.lower, column.logical_type()->is_string());
    stats.upper = shorten_upper_bound(*stats.upper, column.logical_type()->is_string());
  }
  return stats;
}

}  // namespace

iceberg::DataFile describe_file(const parquet::FileMetaData& footer) {
  iceberg::DataFile file{.rows = footer.num_rows()};
  for (int i = 0; i < footer.num_columns(); ++i) {
    const parquet::ColumnDescriptor& column = *footer.schema()->Column(i);
    const bool is_nested = column.schema_node()->parent() != footer.schema()->group_node();
    if (!is_nested) file.columns[column.schema_node()->field_id()] = describe_column(footer, i);
  }
  for (int group = 0; group < footer.num_row_groups(); ++group) {
    file.split_offsets.push_back(footer.RowGroup(group)->file_offset());
  }
  return file;
}

std::string shorten_lower_bound(std::string_view value, bool is_text) {
  return std::string(is_text ? utf8_prefix(value, bound_bytes) : value.substr(0, bound_bytes));
}

std::optional<std::string> shorten_upper_bound(std::string_view value, bool is_text) {
  std::string bound = shorten_lower_bound(value, is_text);
  if (bound.size() == value.size()) return bound;
  // Raise the last byte that can be raised, and drop what follows it. UTF-8 sorts as its bytes do.
  for (; !bound.empty(); bound.pop_back()) {
    if (bound.back() == '\xFF') continue;
    ++reinterpret_cast<unsigned char&>(bound.back());
    if (!is_text || is_utf8(bound)) return bound;
  }
  return std::nullopt;
}

}  // namespace tidegate
