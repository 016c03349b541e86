#include "sources/files/file_reader.h"

#include "base/encoding.h"
#include "sources/files/csv_reader.h"
#include "sources/files/json_reader.h"
#include "sources/files/parquet_reader.h"

namespace tidegate {
namespace {

std::string_view without_compression(std::string_view name) {
  for (const std::string_view ending : {".gz", ".gzip", ".zst", ".zstd"}) {
    if (lower(name).ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

Result<FileFormat> format_by_content(const FileBytes& file) {
  ByteStream stream = TG_TRY(ByteStream::open(file));
  std::string start = TG_TRY(stream.next()).substr(0, 1024);
  if (start.starts_with("PAR1")) return FileFormat::parquet;
  // Leaves the first character of text in any encoding.
  std::erase_if(start, [](unsigned char c) { return c <= ' ' || c >= 0x80; });
  return start.starts_with('{') || start.starts_with("[{") ? FileFormat::json : FileFormat::csv;
}

}  // namespace

std::optional<FileFormat> format_named(std::string_view path) {
  const std::string name = lower(without_compression(path));
  const std::string_view ending = std::string_view(name).substr(std::min(name.rfind('.'), name.size()));
  if (ending == ".csv" || ending == ".tsv" || ending == ".tab" || ending == ".psv") return FileFormat::csv;
  if (ending == ".json" || ending == ".jsonl" || ending == ".ndjson") return FileFormat::json;
  if (ending == ".parquet" || ending == ".pq") return FileFormat::parquet;
  return std::nullopt;
}

std::string_view stem_of(std::string_view path) {
  const std::string_view name = without_compression(file_name(path));
  return name.substr(0, name.rfind('.'));
}

Result<std::unique_ptr<FileReader>> open_file(const FileBytes& file, const TableSpec& spec) {
  if (file.size() == 0 && without_compression(file.path()) != file.path())
    return fail("its compressed data is cut short", "copy it again, or wait until it has been written");
  std::optional<FileFormat> format = spec.files.format ? spec.files.format : format_named(file.path());
  if (!format) format = TG_TRY(format_by_content(file));
  if (format == FileFormat::parquet) return open_parquet(TG_TRY(file.unpacked()), spec);
  return format == FileFormat::json ? open_json(file, spec) : open_csv(file, spec);
}

}  // namespace tidegate
