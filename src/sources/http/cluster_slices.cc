#include "sources/http/cluster_slices.h"

#include "base/interrupt.h"
#include "base/wire.h"

namespace tidegate {

TG_WIRE(ApiSettings::OAuth2, token_url, client_id, client_secret, params, sends_in_body);
TG_WIRE(ApiSettings::Limit, requests, period);
TG_WIRE(ApiSettings, url, headers, oauth2, limits, timeout, secrets);
TG_WIRE(Endpoint::Paging, kind, param, first, next, more);
TG_WIRE(Endpoint::Request, target, secrets);
TG_WIRE(Endpoint, request, shown, zone, uses_span, uses_session, has_lines, records, paging, flattened, unix_times,
        start, slice);

namespace {

constexpr size_t slices_a_core = 4;

// A task leaves a line for each thing that its listener hears. It starts with one of these.
enum Heard : char { record = 'r', mended_record = 'm', page = 'p', retry = 'x', warning = 'w' };

Result<void> play(std::string_view line, JsonTape& tape, const PageListener& listener) {
  const std::string_view text = line.substr(1);
  if (line[0] == page) return listener.on_page();
  if (line[0] == retry) return listener.on_retry();
  if (line[0] != warning) return listener.on_record(*TG_TRY(tape.parse(text)), line[0] == mended_record, text.size());
  listener.on_warning(TG_TRY(parse_json(text)).get<std::string>());
  return {};
}

}  // namespace

// Its failure is part of its answer, since the client has tried again already and the earlier slices should be loaded.
Result<Json> ClusterSlices::do_task(const Json& setup, const Json& task) {
  ApiClient client(std::make_shared<ApiSettings>(from_wire<ApiSettings>(setup.at("api"))));
  auto endpoint = from_wire<Endpoint>(setup.at("endpoint"));
  endpoint.request = [&](const Endpoint::Asking&) { return from_wire<Endpoint::Request>(task); };

  Names pieces;
  std::string lines;
  Result<void> left;
  const auto leave = [&] {
    const Result<std::string> name = Handover::leave(setup.at("handover"), std::exchange(lines, {}));
    if (name) pieces.push_back(*name);
    if (!name) left = fail(name.error().message, name.error().hint);
  };
  const auto note = [&](Heard what, std::string_view text = {}) {
    (lines += static_cast<char>(what)).append(text) += '\n';
    if (left && lines.size() >= Handover::enough_bytes) leave();
    return left;
  };
  const Result<void> read =
      read_pages(client, endpoint, {},
                 {.on_record = [&](const JsonValue& value, bool was_mended,
                                   size_t) { return note(was_mended ? mended_record : record, value.json()); },
                  .on_page = [&] { return note(page); },
                  .on_retry = [&] { return note(retry); },
                  .on_warning = [&](const std::string& text) { std::ignore = note(warning, compact_json(text)); },
                  .on_wait = [](const std::string&) {}});
  TG_TRY(check_interrupt());
  if (read && left) leave();
  TG_TRY(left);
  return read ? Json{{"pieces", pieces}} : Json{{"error", to_wire(read.error())}};
}

Result<void> ClusterSlices::fetch_some() {
  std::vector<Endpoint::Request> requests;
  for (const size_t most = slices_a_core * TG_TRY(cluster_.width()); !left_.empty() && requests.size() < most;
       left_ = left_.subspan(1))
    requests.push_back(TG_TRY(endpoint_.request(left_[0])));
  fetched_.resize(requests.size());
  return cluster_.run(
      {.kind = task_kind,
       .title = "fetching " + endpoint_.shown,
       .setup = {{"api", to_wire(api_)}, {"endpoint", to_wire(endpoint_)}, {"handover", handover_.address()}},
       .count = requests.size(),
       .task = [&](size_t i) { return to_wire(requests[i]); },
       .take = [&](size_t i, const Json& answer) -> Result<void> {
         fetched_[i] = answer;
         return {};
       }});
}

Result<void> ClusterSlices::read_next(const PageListener& listener) {
  if (fetched_.empty()) TG_TRY(fetch_some());
  const Json answer = std::move(fetched_.front());
  fetched_.pop_front();
  if (answer.contains("error")) return std::unexpected(from_wire<Error>(answer.at("error")));
  JsonTape tape;
  for (const Json& name : answer.at("pieces")) {
    TG_TRY(check_interrupt());
    const std::string lines = TG_TRY(handover_.take(name.get<std::string>()));
    for (const std::string_view line : split(lines, '\n')) {
      if (!line.empty()) TG_TRY(within(printable(endpoint_.shown), play(line, tape, listener)));
    }
  }
  return {};
}

}  // namespace tidegate
