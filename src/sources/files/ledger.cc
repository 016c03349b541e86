#include "sources/files/ledger.h"

#include <fmt/format.h>
#include <xxhash.h>

#include "base/packed.h"
#include "base/text.h"

namespace tidegate {
namespace {

// Packed: a path, a version and a digest for each file, each of them ended by a zero byte.
constexpr std::string_view ledger_mark = "tidegate-ledger";
constexpr int ledger_version = 1;

}  // namespace

Result<std::string> Ledger::encode() const {
  std::string plain;
  for (const auto& [path, entry] : files) plain += path + '\0' + entry.version + '\0' + entry.content + '\0';
  return pack(ledger_mark, ledger_version, plain);
}

Result<Ledger> Ledger::decode(std::string_view bytes) {
  const std::string plain = TG_TRY(unpack(ledger_mark, ledger_version, bytes));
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
  return catching([&]() -> Result<FilePosition> {
    return FilePosition{.columns = TG_TRY(Evidence::from_json(json.at("columns"))),
                        .excluded = json.at("excluded").get<Names>(),
                        .files = json.at("entry").at("files").get<int64_t>(),
                        .settings = json.at("settings").get<std::string>(),
                        .ledger = json.at("ledger").get<std::string>(),
                        .listing = json.at("listing").get<std::string>(),
                        .has_gaps = json.at("gaps").get<bool>(),
                        .last = json.at("entry").value("replication_key_value", ""),
                        .retried = json.at("retried").get<Names>()};
  });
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
