#include "lake/stored_file.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "base/arrow_result.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "iceberg/schema.h"
#include "lake/batches.h"
#include "lake/file_reader.h"
#include "lake/file_writer.h"

namespace tidegate {
namespace {

using iceberg::Content;
using iceberg::DataFile;

Schema delete_schema() {
  return arrow::schema({iceberg::with_field_id({"file_path", arrow::utf8(), false}, iceberg::delete_path_field_id),
                        iceberg::with_field_id({"pos", arrow::int64(), false}, iceberg::delete_position_field_id)});
}

Result<void> check_readable(const DataFile& file) {
  const bool known = file.content == Content::data || file.content == Content::position_deletes;
  if (known && lower(file.format) == "parquet" && file.rows <= UINT32_MAX) return {};
  return fail(printable(file.uri) + " holds equality deletes, is not Parquet, or has over 4 billion rows",
              "have the engine that wrote it compact the table, or load it again with `run --full`");
}

}  // namespace

Result<std::vector<StoredFile>> stored_files(const iceberg::Manifests& manifests) {
  std::vector<StoredFile> files;
  std::multimap<std::string, const DataFile*> deletes_by_target;  // Under "" those that span data files.
  for (const iceberg::Manifest& manifest : manifests) {
    for (const iceberg::ManifestEntry& entry : manifest.live) {
      TG_TRY(check_readable(entry.file));
      if (entry.file.content == Content::data) {
        files.push_back({.data = entry.file});
      } else {
        deletes_by_target.emplace(entry.file.sole_target().value_or(""), &entry.file);
      }
    }
  }
  for (StoredFile& file : files) {
    for (const std::string& target : {file.data.uri, std::string()}) {
      for (auto [at, end] = deletes_by_target.equal_range(target); at != end; ++at) file.deletes.push_back(*at->second);
    }
  }
  return files;
}

Result<Positions> read_deletes(const iceberg::TableFolder& folder, const StoredFile& file) {
  const Schema schema = delete_schema();
  Positions deleted;
  for (const DataFile& deletes : file.deletes) {
    const auto reader = TG_TRY(DataFileReader::open(folder, deletes));
    for (int group = 0; group < reader->groups(); ++group) {
      const arrow::Int64Array positions(TG_TRY(reader->read(group, *schema->field(1)))->data());
      const auto paths = deletes.sole_target() ? nullptr : TG_TRY(reader->read(group, *schema->field(0)));
      for (int64_t i = 0; i < positions.length(); ++i) {
        if (paths && static_cast<const arrow::StringArray&>(*paths).GetView(i) != file.data.uri) continue;
        const int64_t position = positions.Value(i);
        if (position >= 0 && position < file.data.rows) deleted.add(static_cast<uint32_t>(position));
      }
    }
  }
  return deleted;
}

Result<int64_t> count_deletes(const iceberg::TableFolder& folder, const StoredFile& file) {
  if (file.deletes.size() == 1 && file.deletes[0].sole_target()) return std::min(file.deletes[0].rows, file.data.rows);
  return static_cast<int64_t>(TG_TRY(read_deletes(folder, file)).cardinality());
}

Result<void> scan_file(const iceberg::TableFolder& folder, const DataFile& data, const Schema& columns,
                       const Positions& skipped, const VisitBatch& take) {
  if (std::cmp_equal(skipped.cardinality(), data.rows)) return {};
  const auto reader = TG_TRY(DataFileReader::open(folder, data));
  for (int group = 0; group < reader->groups(); ++group) {
    TG_TRY(check_interrupt());
    const auto first_row = static_cast<uint32_t>(reader->first_row(group));
    std::vector<uint32_t> wanted;
    for (uint32_t row = 0; row < reader->rows(group); ++row) {
      if (!skipped.contains(first_row + row)) wanted.push_back(row);
    }
    if (!wanted.empty()) TG_TRY(take(TG_TRY(take_rows(TG_TRY(reader->read_all(group, columns)), wanted))));
  }
  return {};
}

Result<DataFile> write_deletes(iceberg::NewFiles& files, const DataFile& data, const Positions& positions) {
  constexpr int64_t batch_rows = 8192;
  // As a dictionary, the one path is not hashed and compared again for each row.
  const Type one_path = arrow::dictionary(arrow::int32(), arrow::utf8());
  const Schema schema = arrow::schema({delete_schema()->field(0)->WithType(one_path), delete_schema()->field(1)});
  const int64_t most = std::min(batch_rows, static_cast<int64_t>(positions.cardinality()));
  const auto path_value = TG_TRY(checked(arrow::MakeArrayFromScalar(arrow::StringScalar(data.uri), 1)));
  const auto zeros = TG_TRY(checked(arrow::MakeArrayFromScalar(arrow::Int32Scalar(0), most)));
  const auto paths = std::make_shared<arrow::DictionaryArray>(one_path, zeros, path_value);
  FileWriter writer(files, schema, "-deletes.parquet", INT64_MAX);
  for (auto next = positions.begin(); next != positions.end();) {
    std::vector<int64_t> some;
    for (; next != positions.end() && std::ssize(some) < batch_rows; ++next) some.push_back(*next);
    const int64_t count = std::ssize(some);
    const auto numbers = std::make_shared<arrow::Int64Array>(count, arrow::Buffer::FromVector(std::move(some)));
    TG_TRY(writer.write(arrow::RecordBatch::Make(schema, count, {paths->Slice(0, count), numbers})));
  }
  DataFile file = TG_TRY(writer.finish()).at(0);
  file.content = Content::position_deletes;
  file.spec_id = data.spec_id;
  file.partition = data.partition;
  // Readers tell which data file this is for by these two bounds, so they must not be shortened.
  iceberg::ColumnStats& path = file.columns[iceberg::delete_path_field_id];
  path.lower = path.upper = data.uri;
  return file;
}

}  // namespace tidegate
