#include "sources/mysql/log_position.h"

#include <fmt/format.h>

namespace tidegate::mysql {

std::string LogPoint::text() const { return fmt::format("{}:{}", file, offset); }

std::strong_ordering LogPoint::operator<=>(const LogPoint& other) const {
  if (file.size() != other.file.size()) return file.size() <=> other.file.size();
  return std::tie(file, offset) <=> std::tie(other.file, other.offset);
}

std::optional<LogPoint> LogPoint::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const auto offset = colon == std::string::npos ? std::nullopt : parse_integer(text.substr(colon + 1));
  if (!offset) return std::nullopt;
  return LogPoint{std::string(text.substr(0, colon)), static_cast<uint64_t>(*offset)};
}

Result<LogPosition> LogPosition::from_json(const Json& json) {
  const auto place = json.find("log_position");
  const auto point = LogPoint::parse(place != json.end() && place->is_string() ? place->get<std::string>() : "");
  if (!point || !json.contains("server")) {
    return fail(ErrorKind::lost, "its position is not one that tidegate has taken in a binary log",
                "keep the pipeline's source the same");
  }
  return catching([&]() -> Result<LogPosition> {
    const auto gtids = optional_member<std::string>(json, "gtids");
    return LogPosition{.point = *point,
                       .server = json.at("server").get<std::string>(),
                       .file_time = json.at("file_time").get<uint32_t>(),
                       .gtids = gtids ? GtidSet::parse(*gtids) : std::nullopt,
                       .columns = json.at("columns").get<Names>(),
                       .harmless = json.value("harmless", Names())};
  });
}

Json LogPosition::to_json() const {
  Json json{{"log_position", point.text()}, {"server", server}, {"file_time", file_time}};
  if (gtids) json["gtids"] = gtids->text();
  json["columns"] = columns;
  if (!harmless.empty()) json["harmless"] = harmless;
  return json;
}

}  // namespace tidegate::mysql
