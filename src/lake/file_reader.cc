#include "lake/file_reader.h"

#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/chunked_array.h>
#include <arrow/compute/cast.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/statistics.h>

#include <algorithm>

#include "base/arrow_result.h"
#include "base/parallel.h"
#include "base/permits.h"
#include "base/text.h"
#include "iceberg/schema.h"
#include "lake/stored_file.h"

namespace tidegate {

namespace {

constexpr int64_t most_bytes_to_fetch_ahead = int64_t{2} << 20;

// Tables, files and ranges are all read several at a time, and each request takes a socket.
Permits& request_permits() {
  static Permits permits(64);
  return permits;
}

}  // namespace

// The file as Parquet's reader wants it. Remembers a failure of the store, which says nothing about the file.
class DataFileReader::Bytes final : public arrow::io::RandomAccessFile {
 public:
  Bytes(std::shared_ptr<Store> store, std::string path, int64_t size)
      : store_(std::move(store)), path_(std::move(path)), size_(size) {}

  const std::optional<Error>& store_failure() const { return store_failure_; }
  bool is_local() const { return store_->is_local(); }

  // Fetches ranges at once, in place of the last ones, for the reads that follow.
  arrow::Status hold(const std::vector<arrow::io::ReadRange>& ranges) {
    const auto is_held = [&](const arrow::io::ReadRange& range) { return held_part(range) != nullptr; };
    if (store_->is_local() || std::ranges::all_of(ranges, is_held)) return arrow::Status::OK();
    if (!std::ranges::all_of(ranges, [&](const auto& range) { return is_inside(range); })) return points_outside();
    std::vector<std::string> fetched(ranges.size());
    const Result<void> done = parallel_for(ranges.size(), concurrent_requests(*store_), [&](size_t i) -> Result<void> {
      fetched[i] = TG_TRY(fetch(ranges[i]));
      return {};
    });
    if (!done) return as_status(done.error());
    held_.clear();
    for (size_t i = 0; i < ranges.size(); ++i)
      held_[ranges[i].offset] = arrow::Buffer::FromString(std::move(fetched[i]));
    return arrow::Status::OK();
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t offset, int64_t length) override {
    if (!is_inside({offset, length})) return points_outside();
    const arrow::io::ReadRange range{offset, std::min(length, size_ - offset)};
    if (auto held = held_part(range)) return held;
    Result<std::string> bytes = fetch(range);
    if (!bytes) return as_status(bytes.error());
    return arrow::Buffer::FromString(*std::move(bytes));
  }

  arrow::Result<int64_t> ReadAt(int64_t offset, int64_t length, void* into) override {
    ARROW_ASSIGN_OR_RAISE(const auto bytes, ReadAt(offset, length));
    std::copy_n(bytes->data(), bytes->size(), static_cast<uint8_t*>(into));
    return bytes->size();
  }

  arrow::Result<int64_t> GetSize() override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  // Parquet's reader keeps no position.
  arrow::Result<int64_t> Tell() const override { return no_position(); }
  arrow::Status Seek(int64_t /*offset*/) override { return no_position(); }
  arrow::Result<int64_t> Read(int64_t /*length*/, void* /*into*/) override { return no_position(); }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t /*length*/) override { return no_position(); }

 private:
  static arrow::Status no_position() { return arrow::Status::Invalid("it can be read only by range"); }

  static arrow::Status points_outside() { return arrow::Status::IOError("it points outside itself"); }

  bool is_inside(arrow::io::ReadRange range) const {
    return range.offset >= 0 && range.offset <= size_ && range.length >= 0;
  }

  // Null unless all of it is held.
  std::shared_ptr<arrow::Buffer> held_part(arrow::io::ReadRange range) const {
    const auto after = held_.upper_bound(range.offset);
    if (after == held_.begin()) return nullptr;
    const auto& [from, bytes] = *std::prev(after);
    if (range.length > bytes->size() - (range.offset - from)) return nullptr;
    return arrow::SliceBuffer(bytes, range.offset - from, range.length);
  }

  // ErrorKind::damaged is the file's fault, and any other failure the store's.
  Result<std::string> fetch(arrow::io::ReadRange range) const {
    const int64_t length = std::min(range.length, size_ - range.offset);
    Permit permit(request_permits());
    if (!store_->is_local()) permit.take();
    Result<std::string> bytes = store_->read(path_, range.offset, length);
    if (!bytes && bytes.error().kind == ErrorKind::not_found) return fail(ErrorKind::damaged, "it is missing");
    if (bytes && std::ssize(*bytes) < length) return fail(ErrorKind::damaged, "it is shorter than it was written");
    return bytes;
  }

  arrow::Status as_status(const Error& error) {
    if (error.kind != ErrorKind::damaged) store_failure_ = error;
    return arrow::Status::IOError(error.message);
  }

  std::shared_ptr<Store> store_;
  std::string path_;
  int64_t size_;
  std::map<int64_t, std::shared_ptr<arrow::Buffer>> held_;  // By offset.
  std::optional<Error> store_failure_;
};

template <typename Body>
std::invoke_result_t<Body> DataFileReader::reading(const Body& body) const {
  auto result = catching(body);
  if (result) return result;
  if (bytes_ && bytes_->store_failure()) return std::unexpected(*bytes_->store_failure());
  return fail(ErrorKind::damaged, "cannot read " + printable(uri_) + ": " + result.error().message,
              result.error().hint.empty() ? damage_hint : result.error().hint);
}

DataFileReader::~DataFileReader() = default;

Result<std::unique_ptr<DataFileReader>> DataFileReader::open(const iceberg::TableFolder& folder,
                                                             const iceberg::DataFile& file) {
  std::unique_ptr<DataFileReader> reader(new DataFileReader());
  reader->uri_ = file.uri;
  TG_TRY(reader->reading([&]() -> Result<void> {
    reader->bytes_ = std::make_shared<Bytes>(folder.shared_store(), TG_TRY(folder.path_of(file.uri)), file.bytes);
    if (file.bytes <= most_bytes_to_fetch_ahead) TG_TRY(checked(reader->bytes_->hold({{0, file.bytes}})));
    parquet::ReaderProperties settings;
    settings.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrow_settings;
    arrow_settings.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    TG_TRY(checked(builder.Open(reader->bytes_, settings)));

    reader->parquet_ = TG_TRY(checked(builder.properties(arrow_settings)->Build()));
    const auto footer = reader->parquet_->parquet_reader()->metadata();
    for (int group = 0; group < footer->num_row_groups(); ++group) {
      reader->starts_.push_back(reader->starts_.back() + footer->RowGroup(group)->num_rows());
    }
    const parquet::schema::GroupNode& root = *footer->schema()->group_node();
    for (int i = 0; i < root.field_count(); ++i) reader->index_by_id_[root.field(i)->field_id()] = i;
    if (reader->index_by_id_.contains(-1)) return fail("its columns have no field ids");
    if (reader->starts_.back() != file.rows) return fail("it has another number of rows than was written");
    return {};
  }));
  return reader;
}

Bounds DataFileReader::bounds(int group, const arrow::Field& field) const {
  const auto index = index_by_id_.find(iceberg::field_id(field));
  if (index == index_by_id_.end()) return {};
  const parquet::arrow::SchemaField& stored = parquet_->manifest().schema_fields[index->second];
  if (!stored.is_leaf() || !stored.field->type()->Equals(field.type())) return {};
  const auto footer = parquet_->parquet_reader()->metadata();
  const auto stats = footer->RowGroup(group)->ColumnChunk(stored.column_index)->statistics();
  if (!stats) return {};
  Bounds bounds{.may_have_null = !stats->HasNullCount() || stats->null_count() > 0};
  if (stats->HasMinMax()) {
    bounds.lower = stats->EncodeMin();
    bounds.upper = stats->EncodeMax();
  }
  return bounds;
}

Result<void> DataFileReader::fetch_ahead(const std::vector<int>& groups,
                                         const std::vector<const arrow::Field*>& fields) {
  if (bytes_->is_local()) return {};
  std::vector<int> columns;
  for (const arrow::Field* field : fields) {
    const auto index = index_by_id_.find(iceberg::field_id(*field));
    if (index == index_by_id_.end()) continue;
    const parquet::arrow::SchemaField& stored = parquet_->manifest().schema_fields[index->second];
    if (stored.is_leaf()) columns.push_back(stored.column_index);
  }
  return reading([&]() -> Result<void> {
    const auto ranges =
        TG_TRY(checked(parquet_->parquet_reader()->GetReadRanges(groups, columns, /*hole_size_limit=*/0)));
    int64_t bytes = 0;
    for (const arrow::io::ReadRange& range : ranges) bytes += range.length;
    return bytes <= most_bytes_to_fetch_ahead ? checked(bytes_->hold(ranges)) : Result<void>();
  });
}

Result<std::shared_ptr<arrow::Array>> DataFileReader::read(int group, const arrow::Field& field) {
  return reading([&]() -> Result<std::shared_ptr<arrow::Array>> {
    const auto index = index_by_id_.find(iceberg::field_id(field));
    if (index == index_by_id_.end() || rows(group) == 0) {
      return checked(arrow::MakeArrayOfNull(field.type(), rows(group)));
    }
    std::shared_ptr<arrow::ChunkedArray> chunks;
    TG_TRY(checked(parquet_->RowGroup(group)->Column(index->second)->Read(&chunks)));
    if (chunks->length() != rows(group)) return fail("a column is shorter than its row group");
    auto values = chunks->num_chunks() == 1 ? chunks->chunk(0) : TG_TRY(checked(arrow::Concatenate(chunks->chunks())));
    if (values->type()->Equals(field.type())) return values;
    return checked(arrow::compute::Cast(*values, field.type()));
  });
}

Result<Batch> DataFileReader::read_all(int group, const Schema& schema) {
  TG_TRY(reading([&] {
    const auto stored = parquet_->parquet_reader()->metadata()->RowGroup(group);
    return checked(bytes_->hold({{stored->file_offset(), stored->total_compressed_size()}}));
  }));
  arrow::ArrayVector columns;
  for (const auto& field : schema->fields()) columns.push_back(TG_TRY(read(group, *field)));
  return arrow::RecordBatch::Make(schema, rows(group), std::move(columns));
}

}  // namespace tidegate
