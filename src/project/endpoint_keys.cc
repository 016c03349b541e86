// The keys of a table of an API, and the requests that they make.
#include <fmt/format.h>

#include <algorithm>

#include "base/http.h"
#include "base/secrets.h"
#include "base/zone.h"
#include "project/api_keys.h"
#include "project/length.h"
#include "sources/http/api_cursor.h"

namespace tidegate {
namespace {

using Paging = Endpoint::Paging;

bool is_of_span(const std::string& name) { return name.starts_with("window_"); }

// Keeps a request's settings as they are written, and fills them in for each one.
struct RequestMaker {
  std::optional<Setting> path;
  std::string default_path;
  std::vector<Setting> params;
  Variables variables;
  std::string zone;

  Variables variables_for(const Endpoint::Asking& asking) const {
    Variables::Values values{{"bookmark", asking.bookmark.value_or("")}};
    if (const auto& span = asking.span) {
      values.insert({{"window_start", format_zoned(span->from, zone)},
                     {"window_end", format_zoned(span->to, zone)},
                     {"window_first_date", format_date(day_of(wall_clock(zone, span->from)))},
                     {"window_last_date", format_date(day_of(wall_clock(zone, span->to - 1)))}});
    }
    return (asking.session ? variables.in_session(*asking.session) : variables).with(values);
  }

  // What a variable holds stays within its part of the path, unless that is a slash.
  static std::string encoded_path(std::string_view text) {
    std::string encoded;
    for (const char c : text)
      encoded += std::string_view("/:@,;=+$!*'()").contains(c) ? std::string(1, c) : url_encode({&c, 1});
    return encoded.starts_with('/') || encoded.empty() ? encoded : "/" + encoded;
  }

  Result<Endpoint::Request> operator()(const Endpoint::Asking& asking) const {
    const Variables now = variables_for(asking);
    Endpoint::Request request{.target = encoded_path(path ? TG_TRY(path->under(now).text()) : default_path)};
    Json given = Json::object();
    Names pairs;
    for (const Setting& param : params) {
      for (const Setting& item : param.is_list() ? TG_TRY(param.items()) : std::vector{param}) {
        const std::string written = TG_TRY(item.written());
        if (!asking.bookmark && std::ranges::contains(Variables::names_in(written), "bookmark") &&
            !written.contains(":-"))
          continue;
        const std::string value = TG_TRY(item.under(now).text());
        pairs.push_back(url_encode(param.key()) + "=" + url_encode(value));
        given[param.key()].push_back(value);
        note_variables(written, given);
      }
    }
    if (path) note_variables(TG_TRY(path->written()), given);
    collect_secrets(given, request.secrets);
    if (!pairs.empty()) request.target += "?" + join(pairs, "&");
    return request;
  }

  // By their names, some turn out to be secrets.
  void note_variables(const std::string& written, Json& given) const {
    for (const std::string& name : Variables::names_in(written))
      given[name].push_back(variables.find(name).value_or(""));
  }

  Names names_used() const {
    Names names = Variables::names_in(path ? path->written().value_or("") : "");
    for (const Setting& param : params) {
      for (const Setting& item : param.items().value_or(std::vector{param}))
        std::ranges::move(Variables::names_in(item.written().value_or("")), std::back_inserter(names));
    }
    return names;
  }
};

// "data.items", "$.data.items", or a list for names that hold dots. "." is the whole response.
Result<Endpoint::Path> parse_path(const Setting& setting) {
  if (setting.is_list()) return setting.names();
  const std::string text = TG_TRY(setting.text());
  Endpoint::Path path;
  for (const std::string_view step : split(text, '.')) {
    if (!step.empty() && (step != "$" || !path.empty())) path.emplace_back(step);
  }
  return path;
}

Result<Paging> parse_paging(const Setting& setting) {
  const Section any = setting.is_section() ? TG_TRY(setting.section()) : Section();
  const Setting* type = setting.is_section() ? any.find("type") : &setting;
  if (type == nullptr)
    return setting.wrong("pagination has no type", "add one of page, offset, cursor, next_url and link");
  const Names kinds{"none", "page", "offset", "cursor", "next_url", "link"};
  const std::string word = TG_TRY(type->choice(kinds));
  Paging paging{.kind = static_cast<Paging::Kind>(std::ranges::find(kinds, word) - kinds.begin()),
                .first = word == "page" ? 1 : 0};
  const bool counts = paging.counts();
  const bool names_next = word == "cursor" || word == "next_url";
  Names known{"type", "more"};
  if (counts || word == "cursor") known.emplace_back("param");
  if (counts || names_next) known.emplace_back(counts ? "first" : "next");
  const Section keys = setting.is_section() ? TG_TRY(setting.section(known)) : Section();

  paging.param = TG_TRY(keys.text("param", word));
  if (const Setting* first = keys.find("first")) {
    paging.first = parse_integer(TG_TRY(first->text())).value_or(-1);
    if (paging.first < 0 || paging.first > INT32_MAX)
      return first->wrong("first must be a whole number", "write 0 or 1");
  }
  if (const Setting* more = keys.find("more")) paging.more = TG_TRY(parse_path(*more));
  if (const Setting* next = keys.find("next")) paging.next = TG_TRY(parse_path(*next));
  if (names_next && paging.next.empty())
    return setting.wrong(fmt::format("pagination by {} needs `next`", word),
                         "add its path in the response, as in `next: meta.next`");
  return paging;
}

Result<void> parse_records(const Section& keys, Endpoint& endpoint) {
  if (const Setting* format = keys.find("format"))
    endpoint.has_lines = TG_TRY(format->choice({"json", "jsonl"})) == "jsonl";
  if (const Setting* records = keys.find("records")) endpoint.records = TG_TRY(parse_path(*records));
  if (const Setting* paging = keys.find("pagination")) endpoint.paging = TG_TRY(parse_paging(*paging));
  if (endpoint.records || !endpoint.paging.next.empty() || !endpoint.paging.more.empty()) {
    if (endpoint.has_lines == true) {
      return keys.find("format")->wrong("JSON Lines have no paths to look up",
                                        "remove `records`, and page them by page, offset or link");
    }
    endpoint.has_lines = false;
  }
  if (const Setting* flatten = keys.find("flatten")) endpoint.flattened = TG_TRY(flatten->names());
  const Section times = TG_TRY(keys.section("unix_times"));
  for (const Setting& column : times.members()) {
    const std::string unit = TG_TRY(column.choice({"s", "ms", "us"}));
    endpoint.unix_times[column.key()] = unit == "s" ? one_second : unit == "ms" ? 1000 : 1;
  }
  return {};
}

}  // namespace

const Names& endpoint_keys() {
  static const Names keys{"params", "records", "pagination", "flatten", "unix_times", "slice"};
  return keys;
}

Result<std::shared_ptr<const Endpoint>> parse_endpoint(const Setting& item, const Section& keys,
                                                       const TableSpec& spec) {
  Endpoint endpoint{.shown = spec.name.text(),
                    .zone = spec.timezone.empty() ? item.variables().session()->zone() : spec.timezone};
  const Section params = TG_TRY(keys.section("params"));
  RequestMaker maker{.default_path = spec.name.text(),
                     .params = params.members(),
                     .variables = item.variables(),
                     .zone = endpoint.zone};
  if (const Setting* path = keys.find("path")) {
    maker.path = *path;
    endpoint.shown = TG_TRY(path->written());
    if (endpoint.shown.contains('?') || endpoint.shown.contains("://"))
      return path->wrong("path must be a path beneath source.url", "put its query under `params`");
  }
  const Names used = maker.names_used();
  endpoint.uses_span = std::ranges::any_of(used, is_of_span);
  endpoint.uses_session =
      std::ranges::any_of(used, [](const std::string& name) { return Variables::uses_session("${" + name + "}"); });
  if (std::ranges::contains(used, "bookmark") && spec.method != Method::incremental)
    return spec.wrong("params", "uses ${bookmark}, but is not incremental",
                      "use ${window_start}, or give it a replication_key");
  endpoint.request = std::move(maker);

  TG_TRY(parse_records(keys, endpoint));
  if (const Setting* start = keys.find("start"); start != nullptr && spec.method != Method::window)
    endpoint.start = TG_TRY(within(start->origin(), ApiCursor::parse(TG_TRY(start->text())))).text();
  if (const Setting* slice = keys.find("slice")) {
    endpoint.slice = length_of(TG_TRY(slice->text())).value_or(0);
    if (endpoint.slice < one_second || endpoint.slice % one_second != 0)
      return slice->wrong("slice must be a whole number of seconds", "write a time such as 6h or 7d");
    if (!endpoint.uses_span)
      return slice->wrong("the request does not depend on a slice",
                          "use ${window_start} and ${window_end} under `params`");
  }
  return std::make_shared<const Endpoint>(std::move(endpoint));
}

}  // namespace tidegate
