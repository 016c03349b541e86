#include "server/exchange.h"

#include <fmt/format.h>

#include <algorithm>

#include "run/record.h"

namespace tidegate::web {
namespace {

std::unexpected<Error> wrong(const std::string& name, std::string_view wanted) {
  return fail(ErrorKind::config, fmt::format("{} must be {}", quote(name), wanted), "see /api/v1/openapi.json");
}

Result<int64_t> bounded(const std::string& name, std::optional<int64_t> number, int64_t least, int64_t most) {
  if (number && *number >= least && *number <= most) return *number;
  return wrong(name, fmt::format("a whole number from {} to {}", least, thousands(most)));
}

bool is_text(const Json& value) { return value.is_string() && !value.get_ref<const std::string&>().contains('\0'); }

}  // namespace

std::string Request::header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }

std::string Request::parameter(const std::string& name) const {
  return parameters.contains(name) ? parameters.at(name) : "";
}

Result<int64_t> Request::number(const std::string& name, int64_t usual, int64_t least, int64_t most) const {
  return parameter(name).empty() ? usual : bounded(name, parse_integer(parameter(name)), least, most);
}

Result<std::string> Request::choice(const std::string& name, const Names& words) const {
  if (parameter(name).empty()) return words[0];
  if (std::ranges::contains(words, parameter(name))) return parameter(name);
  return wrong(name, listing("one of", words));
}

Reply Reply::of(const Json& json, int status) { return {.status = status, .body = compact_json(json) + "\n"}; }

Reply Reply::refusal(int status, const std::string& message, const std::string& hint) {
  return of({{"error", error_to_json(Error{.message = message, .hint = hint})}}, status);
}

Reply Reply::failure(const Error& error) {
  static const std::map<ErrorKind, int> statuses{{ErrorKind::config, 400},
                                                 {ErrorKind::not_found, 404},
                                                 {ErrorKind::conflict, 429},
                                                 {ErrorKind::unavailable, 503},
                                                 {ErrorKind::interrupted, 503}};
  return refusal(statuses.contains(error.kind) ? statuses.at(error.kind) : 500, error.message, error.hint);
}

Result<Fields> Fields::of(const Request& request, const Names& known) {
  Fields fields;
  if (!request.parameters.empty())
    return fail(ErrorKind::config, "a POST takes no parameters in its address", "send them as a JSON object");
  if (request.body.empty()) return fields;
  fields.members_ = parse_json(request.body).value_or(Json());
  if (!fields.members_.is_object())
    return fail(ErrorKind::config, "the body is not a JSON object", "see /api/v1/openapi.json");
  for (const auto& [name, value] : fields.members_.items()) {
    if (!std::ranges::contains(known, name))
      return fail(ErrorKind::config, quote(name) + " is not known here",
                  suggest(name, known, known.empty() ? "send no body" : listing("there are", known)));
  }
  return fields;
}

Result<bool> Fields::flag(const std::string& name) const {
  const Json value = members_.value(name, Json(false));
  if (!value.is_boolean()) return wrong(name, "true or false");
  return value.get<bool>();
}

Result<std::string> Fields::text(const std::string& name) const {
  const Json value = members_.value(name, Json(""));
  if (!is_text(value)) return wrong(name, "text with no NUL character");
  return value.get<std::string>();
}

Result<Names> Fields::texts(const std::string& name) const {
  if (!members_.contains(name)) return Names();
  // An empty list would mean all.
  const Json& value = members_.at(name);
  if (!value.is_array() || value.empty() || !std::ranges::all_of(value, is_text))
    return wrong(name, "a list of one text or more");
  return value.get<Names>();
}

Result<int64_t> Fields::number(const std::string& name, int64_t usual, int64_t most) const {
  const Json value = members_.value(name, Json(usual));
  return bounded(name, value.is_number_integer() ? std::optional(value.get<int64_t>()) : std::nullopt, 1, most);
}

}  // namespace tidegate::web
