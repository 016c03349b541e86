#include "sources/http/recording.h"

#include "base/interrupt.h"

namespace tidegate {
namespace {

// There is a line for each thing that was heard. It starts with one of these.
enum Heard : char { record = 'r', mended_record = 'm', page = 'p', retry = 'x', warning = 'w' };

Result<void> play_line(std::string_view line, JsonTape& tape, const PageListener& listener) {
  const std::string_view text = line.substr(1);
  if (line[0] == page) return listener.on_page();
  if (line[0] == retry) return listener.on_retry();
  if (line[0] != warning) return listener.on_record(*TG_TRY(tape.parse(text)), line[0] == mended_record, text.size());
  listener.on_warning(TG_TRY(parse_json(text)).get<std::string>());
  return {};
}

}  // namespace

Result<Result<Recording>> Recording::make(ApiClient& client, const Endpoint& endpoint, const Handover& handover) {
  Recording made;
  std::string lines;
  Result<void> left;
  const auto leave = [&] {
    const Result<std::string> name = handover.leave(std::exchange(lines, {}));
    if (name) made.pieces.push_back(*name);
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
  return Result<Result<Recording>>(std::in_place, read.transform([&] { return made; }));
}

Result<Result<void>> Recording::play(const Handover& handover, const Endpoint& endpoint,
                                     const PageListener& listener) const {
  JsonTape tape;
  Result<void> heard;
  for (auto name = pieces.begin(); heard && name != pieces.end(); ++name) {
    TG_TRY(check_interrupt());
    const std::string lines = TG_TRY(handover.take(*name));
    for (const std::string_view line : split(lines, '\n')) {
      if (heard && !line.empty()) heard = within(printable(endpoint.shown), play_line(line, tape, listener));
    }
  }
  return Result<Result<void>>(std::in_place, std::move(heard));
}

}  // namespace tidegate
