#include "base/json.h"

#include <fmt/format.h>

namespace tidegate {
namespace {

constexpr int most_depth = 200;

// The parser's own way to tell, a callback, takes quadratic time on a list of objects.
bool is_too_deep(std::string_view text) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size() && depth <= most_depth; ++at) {
    const char c = text[at];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++at;
    if (!in_string && (c == '[' || c == '{')) ++depth;
    if (!in_string && (c == ']' || c == '}')) --depth;
  }
  return depth > most_depth;
}

}  // namespace

Result<Json> parse_json(std::string_view text) {
  if (is_too_deep(text)) return fail(fmt::format("JSON nested deeper than {} levels", most_depth));
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    return fail(fmt::format("not valid JSON at byte {}", error.byte));
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}

std::string compact_json(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string pretty_json(const Json& value) { return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

bool is_newer(const Json& stored, int known) {
  const auto version = stored.find("version");
  return version != stored.end() && version->is_number_integer() && version->get<int64_t>() > known;
}

Result<void> check_version(const Json& stored, int known) {
  const auto version = stored.find("version");
  if (version == stored.end() || !version->is_number_integer()) return fail("it names no format version");
  if (is_newer(stored, known)) {
    return fail(fmt::format("it has format version {}, and this tidegate reads up to {}", version->dump(), known),
                "a newer tidegate wrote it: upgrade this one");
  }
  return {};
}

}  // namespace tidegate
