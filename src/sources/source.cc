#include "sources/source.h"

#include <fmt/format.h>

namespace tidegate {
namespace {

// Takes a name from the front of `text`, up to a dot or the end.
std::optional<std::string> take_part(std::string_view& text) {
  std::string part;
  if (!text.starts_with('"')) {
    part = text.substr(0, text.find('.'));
    text.remove_prefix(part.size());
    return part;
  }
  do {
    const size_t end = text.find('"', 1);
    if (end == std::string_view::npos) return std::nullopt;
    part += text.substr(1, end);
    text.remove_prefix(end + 1);
  } while (text.starts_with('"'));
  part.pop_back();
  return part;
}

}  // namespace

std::string_view name_of(Method method) {
  return std::array{"full", "incremental", "log_based", "window"}.at(static_cast<size_t>(method));
}

std::string_view name_of(Reader reader) {
  return std::array{"database", "files", "tap", "model", "api"}.at(static_cast<size_t>(reader));
}

std::optional<TableName> TableName::parse(std::string_view text) {
  const auto first = take_part(text);
  if (!first || first->empty()) return std::nullopt;
  if (text.empty()) return TableName{.table = *first};
  if (!text.starts_with('.')) return std::nullopt;
  text.remove_prefix(1);
  const auto second = take_part(text);
  if (!second || second->empty() || !text.empty()) return std::nullopt;
  return TableName{.schema = *first, .table = *second};
}

std::string TableName::text() const {
  const auto written = [](const std::string& part) {
    return part.contains('.') || part.starts_with('"') ? enclose(part, '"') : part;
  };
  return schema.empty() ? written(table) : written(schema) + "." + written(table);
}

std::unexpected<Error> TableSpec::wrong(const std::string& key, std::string_view problem, std::string hint) const {
  const auto origin = origins.contains(key) ? origins.find(key) : origins.find("");
  return fail(ErrorKind::config,
              fmt::format("{}table {} {}", origin == origins.end() ? "" : origin->second + ": ", printable(name.text()),
                          problem),
              std::move(hint));
}

void ReadStats::add(const ReadStats& other) {
  rows += other.rows;
  bytes += other.bytes;
  for (const auto& [what, count] : other.losses) losses[what] += count;
}

}  // namespace tidegate
