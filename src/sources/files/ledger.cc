#include "sources/files/ledger.h"

#include <arrow/util/compression.h>
#include <fmt/format.h>
#include <xxhash.h>

#include "base/arrow_result.h"
#include "base/text.h"

namespace tidegate {
namespace {

// A line with this and the size, and then one zstd frame: a path, a version and a digest for each file, each of
// them ended by a zero byte.
constexpr std::string_view ledger_mark = "tidegate-ledger";
constexpr int ledger_version = 1;
constexpr int64_t most_ledger_bytes = int64_t{16} << 30;

const uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }

}  // namespace

Result<std::string> Ledger::encode() const {
  std::string plain;
  for (const auto& [path, entry] : files) plain += path + '\0' + entry.version + '\0' + entry.content + '\0';
  const auto codec = TG_TRY(checked(arrow::util::Codec::Create(arrow::Compression::ZSTD)));
  std::string packed(codec->MaxCompressedLen(std::ssize(plain), bytes_of(plain)), '\0');
  packed.resize(TG_TRY(checked(codec->Compress(std::ssize(plain), bytes_of(plain), std::ssize(packed),
                                               reinterpret_cast<uint8_t*>(packed.data())))));
  return fmt::format("{} {} {} {}\n", ledger_mark, ledger_version, plain.size(), digest(plain)) + packed;
}

Result<Ledger> Ledger::decode(std::string_view bytes) {
  const auto damaged = [] { return fail(ErrorKind::damaged, "it is damaged"); };
  const size_t end = bytes.find('\n');
  const std::vector<std::string_view> words = split(bytes.substr(0, end), ' ');
  if (end == std::string_view::npos || words.size() < 2 || words[0] != ledger_mark) return damaged();
  TG_TRY(check_version({{"version", parse_integer(words[1]).value_or(0)}}, ledger_version));
  const int64_t size = words.size() == 4 ? parse_integer(words[2]).value_or(-1) : -1;
  if (size < 0 || size > most_ledger_bytes) return damaged();

  bytes.remove_prefix(end + 1);
  std::string plain(size, '\0');
  const auto codec = TG_TRY(checked(arrow::util::Codec::Create(arrow::Compression::ZSTD)));
  const auto done =
      codec->Decompress(std::ssize(bytes), bytes_of(bytes), size, reinterpret_cast<uint8_t*>(plain.data()));
  if (!done.ok() || digest(plain) != words[3]) return damaged();
  Ledger ledger;
  const std::vector<std::string_view> parts = split(plain, '\0');
  for (size_t i = 0; i + 3 < parts.size(); i += 3)
    ledger.files.emplace_hint(ledger.files.end(), parts[i],
                              Entry{std::string(parts[i + 1]), std::string(parts[i + 2])});
  return ledger;
}

Json FilePosition::to_json(bool by_name) const {
  Json entry = {{"files", files}};
  if (by_name) entry.update({{"replication_key", file_column}, {"replication_key_value", last}});
  return {{"shown", by_name ? fmt::format("{}={}", file_column, last) : counted(files, "file")},
          {"entry", entry},
          {"columns", columns.to_json()},
          {"excluded", excluded},
          {"settings", settings},
          {"ledger", ledger},
          {"listing", listing},
          {"gaps", has_gaps},
          {"retried", retried}};
}

Result<FilePosition> FilePosition::from_json(const Json& json) {
  return FilePosition{.columns = TG_TRY(Evidence::from_json(json.at("columns"))),
                      .excluded = json.at("excluded").get<Names>(),
                      .files = json.at("entry").at("files").get<int64_t>(),
                      .settings = json.at("settings").get<std::string>(),
                      .ledger = json.at("ledger").get<std::string>(),
                      .listing = json.at("listing").get<std::string>(),
                      .has_gaps = json.at("gaps").get<bool>(),
                      .last = json.at("entry").value("replication_key_value", ""),
                      .retried = json.at("retried").get<Names>()};
}

std::string settings_digest(const FileSettings& settings, const std::string& timezone) {
  const auto number = [](const auto& setting) { return setting ? Json(static_cast<int64_t>(*setting)) : Json(); };
  return digest(compact_json(Json::array(
      {number(settings.format), settings.encoding, number(settings.delimiter), number(settings.quote),
       number(settings.escape), number(settings.skip_rows), number(settings.skip_footer), number(settings.header),
       settings.names, number(settings.header_rows), number(settings.decimal), number(settings.date_order),
       settings.null_values ? Json(*settings.null_values) : Json(), timezone})));
}

std::string listing_digest(std::span<const Object> files) {
  uint64_t sum = 0;
  for (const Object& file : files)
    sum +=
        XXH3_64bits_withSeed(file.version.data(), file.version.size(), XXH3_64bits(file.path.data(), file.path.size()));
  return fmt::format("{}-{:016x}", files.size(), sum);
}

}  // namespace tidegate
