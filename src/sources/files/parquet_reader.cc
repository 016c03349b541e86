#include "sources/files/parquet_reader.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <cstring>

#include "base/arrow_result.h"
#include "sources/values/convert.h"

namespace tidegate {
namespace {

constexpr int64_t part_bytes = int64_t{256} << 20;  // Before compression.
constexpr int64_t batch_bytes = int64_t{8} << 20;

// Keeps the store's failure, of which Arrow would pass on only the words.
class Input final : public arrow::io::RandomAccessFile {
 public:
  explicit Input(const FileBytes& file) : file_(file) {}

  Error explain(const Error& error) const {
    return failure_.value_or(Error{.message = "it cannot be read as Parquet: " + printable(error.message),
                                   .hint = "copy it again, or wait until it has been written"});
  }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return at_; }
  arrow::Result<int64_t> GetSize() override { return file_.size(); }

  arrow::Status Seek(int64_t position) override {
    at_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t length) override {
    Result<std::string> bytes = file_.read(at_, length);
    if (!bytes) return arrow::Status::IOError(failure_.emplace(bytes.error()).message);
    at_ += std::ssize(*bytes);
    return arrow::Buffer::FromString(*std::move(bytes));
  }

  arrow::Result<int64_t> Read(int64_t length, void* out) override {
    ARROW_ASSIGN_OR_RAISE(const auto bytes, Read(length));
    std::memcpy(out, bytes->data(), bytes->size());
    return bytes->size();
  }

 private:
  const FileBytes& file_;
  int64_t at_ = 0;
  std::optional<Error> failure_;
};

class ParquetReader final : public FileReader {
 public:
  ParquetReader(FileBytes file, const TableSpec& spec) : file_(std::move(file)), spec_(spec) {}

  Result<Survey> survey(const Names& /*known*/, int /*threads*/) override {
    Survey found;
    if (file_.size() == 0) return fail("it is empty", "copy it again, or wait until it has been written");
    const auto input = std::make_shared<Input>(file_);
    const Result<Schema> schema = catching([&]() -> Result<Schema> {
      const auto reader = TG_TRY(open(input));
      const auto metadata = reader->parquet_reader()->metadata();
      int64_t all = 0;
      for (int64_t group = 0, bytes = 0; group < metadata->num_row_groups(); ++group) {
        if (std::exchange(bytes, bytes % part_bytes) >= part_bytes) groups_.emplace_back();
        groups_.back().push_back(static_cast<int>(group));
        bytes += std::max<int64_t>(metadata->RowGroup(static_cast<int>(group))->total_byte_size(), 0);
        all += metadata->RowGroup(static_cast<int>(group))->total_byte_size();
      }
      found.rows = metadata->num_rows();
      batch_rows_ = std::clamp<int64_t>(batch_bytes / (1 + std::abs(all) / std::max<int64_t>(found.rows, 1)), 1, 16384);
      Schema columns;
      TG_TRY(checked(reader->GetSchema(&columns)));
      return columns;
    });
    if (!schema) return std::unexpected(input->explain(schema.error()));
    for (const auto& field : (*schema)->fields()) {
      if (found.columns.find(field->name()) != nullptr) return fail("it has two columns named " + quote(field->name()));
      found.columns.field(field->name()) = Evidence::of(*lake_type(field->type()));
    }
    TG_TRY(check_width(found.columns));
    found.parts = groups_.size();
    return found;
  }

  Result<ReadStats> read(size_t part, const std::vector<Destination>& columns, const VisitBatch& take) const override {
    const auto input = std::make_shared<Input>(file_);
    std::unique_ptr<parquet::arrow::FileReader> reader;
    std::unique_ptr<arrow::RecordBatchReader> batches;
    auto group = groups_.at(part).begin();
    for (ReadStats stats;;) {
      const Result<Batch> batch = catching([&]() -> Result<Batch> {
        if (!reader) reader = TG_TRY(open(input));
        Batch rows = batches ? TG_TRY(checked(batches->Next())) : nullptr;
        // One group at a time: Arrow cannot join the dictionaries of two within a list or a struct.
        while (!rows && group != groups_.at(part).end()) {
          batches = TG_TRY(checked(reader->GetRecordBatchReader(std::vector{*group++})));
          rows = TG_TRY(checked(batches->Next()));
        }
        if (rows) TG_TRY(checked(rows->ValidateFull()));
        return rows;
      });
      if (!batch) return file_.blame(input->explain(batch.error()));
      if (!*batch) return stats;
      const Result<Batch> converted = convert_rows(*batch, columns, spec_, stats);
      if (!converted) return file_.blame(converted.error());
      stats.rows += (*batch)->num_rows();
      stats.bytes += arrow::util::TotalBufferSize(**batch);
      TG_TRY(take(*converted));
    }
  }

 private:
  Result<std::unique_ptr<parquet::arrow::FileReader>> open(const std::shared_ptr<Input>& input) const {
    parquet::ReaderProperties pages;
    pages.enable_buffered_stream();
    pages.set_buffer_size(file_.step());
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
    arrays.set_batch_size(batch_rows_);
    arrays.set_pre_buffer(false);
    arrays.set_arrow_extensions_enabled(true);
    arrays.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);  // Nanoseconds overflow after the year 2262.
    parquet::arrow::FileReaderBuilder builder;
    TG_TRY(checked(builder.Open(input, pages)));
    return checked(builder.properties(arrays)->Build());
  }

  FileBytes file_;
  const TableSpec& spec_;
  std::vector<std::vector<int>> groups_{{}};  // The row groups of each part.
  int64_t batch_rows_ = 1;
};

}  // namespace

std::unique_ptr<FileReader> open_parquet(FileBytes file, const TableSpec& spec) {
  return std::make_unique<ParquetReader>(std::move(file), spec);
}

}  // namespace tidegate
