#include "lake/encodings.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/util/compression.h>
#include <parquet/properties.h>
#include <parquet/schema.h>

#include <algorithm>

#include "base/arrow_result.h"
#include "lake/values.h"

namespace tidegate {
namespace {

constexpr int64_t sample_rows = 4096;
constexpr int compression_level = 1;

bool has_few_distinct_values(const arrow::Array& sample) {
  std::vector<uint64_t> hashes(sample.length());
  hash_into(*sample.data(), hashes);
  std::ranges::sort(hashes);
  const auto distinct = std::ranges::unique(hashes).begin() - hashes.begin();
  return distinct * 8 <= sample.length() - sample.null_count();
}

Result<bool> looks_random(const arrow::Array& sample) {
  constexpr int64_t most_bytes = 65536;
  const auto& bytes = sample.data()->buffers.back();
  const int64_t size = bytes ? std::min(bytes->size(), most_bytes) : 0;
  if (size < 4096) return false;
  const auto codec = TG_TRY(checked(arrow::util::Codec::Create(arrow::Compression::ZSTD, compression_level)));
  std::vector<uint8_t> packed(codec->MaxCompressedLen(size, bytes->data()));
  return TG_TRY(checked(codec->Compress(size, bytes->data(), std::ssize(packed), packed.data()))) > size * 98 / 100;
}

// Parquet has a column for each.
void add_leaves(const std::shared_ptr<arrow::ArrayData>& values, arrow::ArrayVector& leaves) {
  if (values->child_data.empty()) leaves.push_back(arrow::MakeArray(values));
  for (const auto& child : values->child_data) add_leaves(child, leaves);
}

}  // namespace

Result<std::shared_ptr<parquet::WriterProperties>> choose_encodings(const parquet::SchemaDescriptor& columns,
                                                                    const arrow::RecordBatch& sample) {
  parquet::WriterProperties::Builder settings;
  settings.disable_dictionary()
      ->enable_page_checksum()
      ->write_batch_size(8192)
      ->enable_store_decimal_as_integer()
      ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
      ->max_row_group_length(INT64_MAX);  // The caller ends row groups, by size.

  arrow::ArrayVector leaves;
  for (const auto& column : sample.column_data()) add_leaves(column, leaves);
  for (int i = 0; i < columns.num_columns(); ++i) {
    const parquet::ColumnDescriptor& column = *columns.Column(i);
    const parquet::Type::type stored = column.physical_type();
    const auto values = leaves.at(i)->Slice(0, sample_rows);

    // Bounds leave out NaN, and readers that trust them then skip row groups that hold one.
    if (stored == parquet::Type::FLOAT || stored == parquet::Type::DOUBLE) settings.disable_statistics(column.path());

    // Text gets no delta encoding: Arrow cannot read that into a dictionary, as PyIceberg does with delete files.
    bool compressed = true;
    if (stored != parquet::Type::BOOLEAN && has_few_distinct_values(*values)) {
      settings.enable_dictionary(column.path());
    } else if (stored == parquet::Type::INT32 || stored == parquet::Type::INT64) {
      settings.encoding(column.path(), parquet::Encoding::DELTA_BINARY_PACKED);
    } else {
      compressed = !TG_TRY(looks_random(*values));
      if (!compressed) settings.disable_statistics(column.path());  // Bounds of random bytes rule out nothing.
    }
    if (compressed) {
      settings.compression(column.path(), parquet::Compression::ZSTD)
          ->compression_level(column.path(), compression_level);
    }
  }
  return settings.build();
}

}  // namespace tidegate
