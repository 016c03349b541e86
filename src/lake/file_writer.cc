#include "lake/file_writer.h"

#include <arrow/extension/uuid.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/thread_pool.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_writer.h>

#include "base/arrow_result.h"
#include "lake/encodings.h"
#include "lake/file_stats.h"

namespace tidegate {
namespace {

// Of decoded values. It bounds the writer's memory, and how much a look-up must read to find one key.
constexpr int64_t row_group_bytes = int64_t{32} << 20;
constexpr int64_t least_rows_to_share = 4096;
constexpr std::string_view write_hint =
    "check that the lake can be reached and written and has free space, then run again";

// Parquet marks a column as UUID only for Arrow's extension type.
std::shared_ptr<arrow::Field> annotate_uuids(const std::shared_ptr<arrow::Field>& field) {
  if (field->type()->Equals(uuid_type())) return field->WithType(arrow::extension::uuid());
  arrow::FieldVector members = field->type()->fields();
  for (auto& member : members) member = annotate_uuids(member);
  return members.empty() ? field : field->WithType(with_fields(*field->type(), members));
}

Result<std::shared_ptr<parquet::SchemaDescriptor>> parquet_schema(const arrow::Schema& schema) {
  arrow::FieldVector fields;
  for (const auto& field : schema.fields()) fields.push_back(annotate_uuids(field));
  const arrow::Schema annotated(fields);
  const auto as_iceberg_wants = parquet::WriterProperties::Builder().enable_store_decimal_as_integer()->build();
  std::shared_ptr<parquet::SchemaDescriptor> columns;
  TG_TRY(checked(parquet::arrow::ToParquetSchema(&annotated, *as_iceberg_wants, &columns)));
  return columns;
}

}  // namespace

FileWriter::FileWriter(iceberg::NewFiles& files, Schema schema, std::string suffix, int64_t target_bytes)
    : files_(files), schema_(std::move(schema)), suffix_(std::move(suffix)), target_bytes_(target_bytes) {}

FileWriter::~FileWriter() = default;

Result<void> FileWriter::write(const Batch& batch) {
  if (batch->num_rows() == 0) return {};
  return within("writing Parquet", catching([&] { return append(batch); }), write_hint);
}

Result<std::vector<iceberg::DataFile>> FileWriter::finish() {
  TG_TRY(within("writing Parquet", catching([&] { return close(); }), write_hint));
  return std::move(finished_);
}

Result<void> FileWriter::open(const arrow::RecordBatch& sample) {
  const auto columns = TG_TRY(parquet_schema(*schema_));
  const auto settings = TG_TRY(choose_encodings(*columns, sample));
  if (!encoders_ && threads_ > 1 && sample.num_rows() >= least_rows_to_share)
    encoders_ = TG_TRY(checked(arrow::internal::ThreadPool::Make(threads_)));
  const auto sharing = parquet::ArrowWriterProperties::Builder()
                           .set_use_threads(encoders_ != nullptr)
                           ->set_executor(encoders_.get())
                           ->build();
  const iceberg::NewFiles::Name name = files_.add_data(suffix_);
  uri_ = name.uri;
  stream_ = TG_TRY(files_.store().create(name.path));
  const auto root = std::static_pointer_cast<parquet::schema::GroupNode>(columns->schema_root());
  TG_TRY(checked(parquet::arrow::FileWriter::Make(arrow::default_memory_pool(),
                                                  parquet::ParquetFileWriter::Open(stream_, root, settings), schema_,
                                                  sharing, &parquet_)));
  group_bytes_ = 0;
  return {};
}

Result<void> FileWriter::append(const Batch& batch) {
  if (parquet_ && group_bytes_ >= row_group_bytes) {
    const bool full = TG_TRY(checked(stream_->Tell())) >= target_bytes_;
    TG_TRY(full ? close() : checked(parquet_->NewBufferedRowGroup()));
    group_bytes_ = 0;
  }
  if (!parquet_) TG_TRY(open(*batch));
  TG_TRY(checked(parquet_->WriteRecordBatch(*batch)));
  group_bytes_ += TG_TRY(checked(arrow::util::ReferencedBufferSize(*batch)));
  return {};
}

Result<void> FileWriter::close() {
  if (!parquet_) return {};
  TG_TRY(checked(parquet_->Close()));
  iceberg::DataFile file = describe_file(*parquet_->metadata());
  file.uri = uri_;
  file.bytes = TG_TRY(checked(stream_->Tell()));
  TG_TRY(checked(stream_->Close()));
  parquet_.reset();
  finished_.push_back(std::move(file));
  return {};
}

}  // namespace tidegate
