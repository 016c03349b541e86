#include "sources/singer/batch_files.h"

#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/uri.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/arrow_result.h"
#include "base/text.h"
#include "base/value_text.h"
#include "sources/files/parquet_reader.h"
#include "sources/files/text_file.h"

namespace tidegate {
namespace {

constexpr int64_t most_arrow_bytes = int64_t{1} << 30;

Result<void> read_lines(const FileBytes& bytes, const OnRecord& take) {
  TextFile file(bytes, "utf-8");
  JsonTape tape;
  const Cutter cut = [](std::string_view text) { return text.rfind('\n') + 1; };
  return file.find_encoding([&] {
    return file.for_each_block({}, cut, 1, [&](const Block& block) -> Result<void> {
      for (const std::string_view line : split(block.text(), '\n')) {
        if (trim(line).empty()) continue;
        const Result<const JsonValue*> record = tape.parse_padded(line);
        const Result<void> taken =
            record ? take(**record, tape, line.size()) : fail("this line " + record.error().message);
        if (!taken) return file.blame(block.offset + (line.data() - block.bytes.data()), taken.error());
      }
      return {};
    });
  });
}

// By way of JSON, so that the stream's schema decides the types, as it does for any record.
Result<void> read_rows(const Batch& rows, const OnRecord& take) {
  const auto records = TG_TRY(checked(rows->ToStructArray()));
  JsonTape tape;
  for (int64_t row = 0; row < records->length(); ++row) {
    const std::string text = value_json(*records, row);
    TG_TRY(take(*TG_TRY(within("a record", tape.parse(text))), tape, text.size()));
  }
  return {};
}

Result<void> read_parquet(const FileBytes& bytes, const OnRecord& take) {
  const TableSpec spec;
  const std::unique_ptr<FileReader> reader = open_parquet(TG_TRY(bytes.unpacked()), spec);
  const Survey survey = TG_TRY(reader->survey({}, 1));
  std::vector<Destination> columns;
  for (const auto& [name, evidence] : survey.columns.fields()) columns.push_back(destination_of(spec, name, evidence));
  for (size_t part = 0; part < survey.parts; ++part)
    TG_TRY(reader->read(part, columns, [&](const Batch& rows) { return read_rows(rows, take); }));
  return {};
}

bool has_interval_of_nanos(const arrow::ArrayData& values) {
  if (values.dictionary) return has_interval_of_nanos(*values.dictionary);
  if (values.type->storage_id() != arrow::Type::INTERVAL_MONTH_DAY_NANO)
    return std::ranges::any_of(values.child_data, [](const auto& member) { return has_interval_of_nanos(*member); });
  const auto* intervals = values.GetValues<arrow::MonthDayNanoIntervalType::MonthDayNanos>(1);
  for (int64_t row = 0; row < values.length; ++row) {
    if (values.IsValid(row) && intervals[row].nanoseconds % 1000 != 0) return true;
  }
  return false;
}

Result<void> read_arrow(const FileBytes& packed, const OnRecord& take) {
  const FileBytes bytes = TG_TRY(packed.unpacked());
  if (bytes.size() > most_arrow_bytes) return fail("it is larger than 1 GiB", "lower the tap's batch size");
  arrow::io::BufferReader input(arrow::Buffer::FromString(TG_TRY(bytes.read(0, bytes.size()))));
  const auto reader = TG_TRY(checked(arrow::ipc::RecordBatchFileReader::Open(&input)));
  for (int i = 0; i < reader->num_record_batches(); ++i) {
    const Batch rows = TG_TRY(checked(reader->ReadRecordBatch(i)));
    TG_TRY(checked(rows->ValidateFull()));
    for (int column = 0; column < rows->num_columns(); ++column) {
      if (has_interval_of_nanos(*rows->column_data(column)))
        return fail(fmt::format("column {} has an interval finer than a microsecond", quote(rows->column_name(column))),
                    "have the tap send it as text, or leave the column out");
    }
    TG_TRY(read_rows(rows, take));
  }
  return {};
}

Result<void> read_file(std::string uri, std::string_view format, const std::string& folder, const OnRecord& take) {
  if (uri.starts_with("file://")) uri.erase(0, 7);
  if (!uri.contains("://")) {
    uri = std::filesystem::path(folder) / uri;
    // Some taps escape the path, as a URI should, and some do not.
    if (std::error_code error; !std::filesystem::exists(uri, error)) uri = arrow::util::UriUnescape(uri);
  }
  const std::string name(file_name(uri));
  const std::shared_ptr<Store> store = TG_TRY(open_store(uri.substr(0, uri.size() - name.size())));
  const std::vector<Object> files = TG_TRY(store->find("", {1, name.substr(0, name.size() - 1)}));
  const auto file = std::ranges::find(files, name, &Object::path);
  if (file == files.end()) return fail("there is no file " + printable(uri), "check the tap's batch_config");
  const FileBytes bytes(*store, *file);
  const Result<void> read = format == "jsonl"     ? read_lines(bytes, take)
                            : format == "parquet" ? read_parquet(bytes, take)
                                                  : read_arrow(bytes, take);
  return read ? read : bytes.blame(read.error());
}

}  // namespace

Result<void> read_batch(const JsonValue& message, const std::string& folder, const OnRecord& take) {
  const JsonValue* encoding = message.find("encoding");
  const JsonValue* format = encoding != nullptr ? encoding->find("format") : nullptr;
  const JsonValue* manifest = message.find("manifest");
  if (format == nullptr || manifest == nullptr || manifest->kind != JsonValue::Kind::list)
    return fail("a BATCH lacks its format or its manifest");
  if (format->text != "jsonl" && format->text != "parquet" && format->text != "arrow")
    return fail("a BATCH has the format " + quote(format->text),
                "set the tap's batch_config to jsonl, parquet or arrow");
  for (const JsonValue& uri : *manifest) {
    Result<void> read = catching([&] { return read_file(std::string(uri.text), format->text, folder, take); });
    if (!read && read.error().kind != ErrorKind::interrupted) read.error().kind = ErrorKind::failed;
    TG_TRY(read);
  }
  return {};
}

}  // namespace tidegate
