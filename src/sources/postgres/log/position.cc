#include "sources/postgres/log/position.h"

#include <fmt/format.h>

#include <charconv>

namespace tidegate::postgres {

std::string format_lsn(Lsn lsn) { return fmt::format("{:X}/{:X}", lsn >> 32, static_cast<uint32_t>(lsn)); }

Result<Lsn> parse_lsn(std::string_view text) {
  const std::vector<std::string_view> halves = split(text, '/');
  Lsn lsn = 0;
  for (const std::string_view half : halves) {
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(half.begin(), half.end(), value, 16);
    if (error != std::errc() || end != half.end()) break;
    lsn = lsn << 32 | value;
    if (halves.size() == 2 && half.data() == halves[1].data()) return lsn;
  }
  return fail(ErrorKind::changed, quote(text) + " is not a position in Postgres's log");
}

Result<LogPosition> LogPosition::from_json(const Json& json) {
  return catching([&]() -> Result<LogPosition> {
    const Lsn lsn = TG_TRY(parse_lsn(json.at("log_position").get<std::string>()));
    return LogPosition{.lsn = lsn,
                       .slot = json.at("slot").get<std::string>(),
                       .columns_ever = json.at("columns_ever").get<int>(),
                       .marks = json.at("marks").get<Names>()};
  });
}

Json LogPosition::to_json() const {
  return {{"log_position", format_lsn(lsn)}, {"slot", slot}, {"columns_ever", columns_ever}, {"marks", marks}};
}

}  // namespace tidegate::postgres
