#include "sources/http/response_records.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/decimal.h"
#include "base/encoding.h"
#include "sources/http/headers.h"
#include "sources/padded_lines.h"

namespace tidegate {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t longest_line = size_t{64} << 20;
constexpr size_t largest_document = size_t{256} << 20;

// The names of an object's members, for a hint.
Names keys_of(const JsonValue& object) {
  Names keys;
  for (const JsonValue& member : object) keys.push_back(printable(member.key));
  return keys;
}

// Nothing unless it is a whole number of microseconds from the year 1 to 9999.
std::optional<Micros> unix_time(std::string_view text, Micros unit) {
  const std::optional<ExactNumber> number = ExactNumber::parse(text);
  const std::optional<Int128> time = number ? number->unscaled(18, unit == 1 ? 0 : unit == 1000 ? 3 : 6) : std::nullopt;
  return time && *time >= earliest_time && *time <= latest_time ? std::optional(static_cast<Micros>(*time))
                                                                : std::nullopt;
}

}  // namespace

const JsonValue* value_at(const JsonValue& root, const Endpoint::Path& path) {
  const JsonValue* value = &root;
  for (const std::string& step : path) {
    const JsonValue* found = nullptr;
    int64_t index = 0;
    for (const JsonValue& member : *value) {
      if (value->kind == Kind::object ? member.key == step : step == "-1" || parse_integer(step) == index++)
        found = &member;
    }
    if (found == nullptr) return value->is_null() ? value : nullptr;
    value = found;
  }
  return value;
}

bool ResponseRecords::has_lines(const HttpResponse& response) const {
  if (endpoint_.has_lines) return *endpoint_.has_lines;
  const std::string type = lower(header_of(response, "content-type"));
  return type.contains("ndjson") || type.contains("jsonl") || type.contains("json-lines");
}

Result<void> ResponseRecords::take(const HttpResponse& response, std::string_view piece) {
  text_ += piece;
  if (has_lines(response)) return take_lines();
  if (text_.size() <= largest_document) return {};
  return fail("the response is larger than 256 MiB",
              "ask for pages or a shorter `slice`; JSON Lines need `format: jsonl`");
}

Result<void> ResponseRecords::finish(const HttpResponse& response) {
  if (response.status == 202 || response.status == 206)
    return fail(ErrorKind::unavailable,
                fmt::format("the API answered {}, which is not the whole result", response.status));
  if (!has_lines(response)) return response.status == 204 ? Result<void>() : take_document();
  text_ += '\n';
  TG_TRY(take_lines());
  if (!bad_line_) return {};
  return fail(ErrorKind::unavailable, "the response is cut off: " + bad_line_->message);
}

Result<void> ResponseRecords::take_lines() {
  searched_ = TG_TRY(take_padded_lines(text_, searched_, [this](std::string_view line) { return take_line(line); }));
  if (searched_ <= longest_line) return {};
  return fail("the response has a line longer than 64 MiB", "if it is one JSON text, set `format: json`");
}

Result<void> ResponseRecords::take_line(std::string_view line) {
  if (++lines_ == 1 && line.starts_with(utf8_mark)) line.remove_prefix(utf8_mark.size());
  line = trim(line);
  if (line.empty()) return {};
  if (bad_line_) return std::unexpected(*bad_line_);
  const Result<const JsonValue*> record = tape_.parse_padded(line);
  // That is how a server that has already answered 200 says that it has failed.
  const bool is_report = record && (*record)->size > 1 && (*(*record)->begin()).size + 1 == (*record)->size &&
                         (*record)->find("error") != nullptr;
  if (record && !is_report) {
    const Result<void> taken = take_record(**record, line.size());
    return taken ? taken : within(fmt::format("line {} of the response", thousands(lines_)), taken);
  }
  bad_line_ = {.message = fmt::format("line {} of the response {}", thousands(lines_),
                                      is_report ? "reports an error" : record.error().message),
               .hint = "nothing is lost; if the response is one JSON text, set `format: json`"};
  return {};
}

Result<void> ResponseRecords::take_document() {
  if (text_.starts_with(utf8_mark)) text_.erase(0, utf8_mark.size());
  const size_t size = text_.size();
  text_.append(JsonTape::padding, ' ');
  const std::string_view text = trim(std::string_view(text_).substr(0, size));
  const Result<const JsonValue*> parsed = tape_.parse_padded(text);
  if (!parsed) {
    const bool may_be_cut = text.empty() || text.starts_with('{') || text.starts_with('[');
    return fail(may_be_cut ? ErrorKind::unavailable : ErrorKind::failed,
                fmt::format("the response {}{}", text.empty() ? "is empty" : parsed.error().message,
                            may_be_cut ? ", and may be cut off" : ""),
                "nothing is lost; if it has a record a line, set `format: jsonl`");
  }
  document_ = *parsed;
  const JsonValue* records = value_at(*document_, endpoint_.records.value_or(Endpoint::Path()));
  // Some servers write null for an empty list, and some for one that they have failed to get.
  const bool has_no_list = records != nullptr && records->is_null();
  for (const char* key : {"error", "errors"}) {
    if (const JsonValue* said = has_no_list ? document_->find(key) : nullptr;
        said != nullptr && (said->size > 1 || said->kind == Kind::string))
      return fail("the response reports an error, and has no list at " +
                      quote(join(endpoint_.records.value_or(Endpoint::Path()), ".")),
                  "nothing is lost: check the table's `path` and `params`");
  }
  if (has_no_list && endpoint_.records->size() > 1 &&
      value_at(*document_, {endpoint_.records->begin(), endpoint_.records->end() - 1})->is_null())
    records = nullptr;
  if (records != nullptr && records->kind == Kind::object && endpoint_.records) return take_record(*records, size);
  if (records == nullptr || (records->kind != Kind::list && !records->is_null())) {
    return fail(endpoint_.records ? "the response has no list at " + quote(join(*endpoint_.records, "."))
                                  : "the response is not a list of records",
                listing("set `records` to the path of that list; the response has", keys_of(*document_)));
  }
  for (const JsonValue& record : *records) {
    const Result<void> taken = take_record(record, size * record.size / document_->size);
    if (!taken) return within(fmt::format("record {} of the response", thousands(count_)), taken);
  }
  return {};
}

Result<void> ResponseRecords::add_member(const JsonValue& member) {
  const size_t place = shaped_.size();
  shaped_.insert(shaped_.end(), &member, &member + member.size);
  for (const auto& [name, unit] : endpoint_.unix_times) {
    if (!is_same_name(name, member.key) || member.is_null()) continue;
    const std::optional<Micros> time = unix_time(member.text, unit);
    if (!time) {
      return fail(fmt::format("{} is {}, which is no Unix time in that unit, or is finer than a microsecond",
                              quote(name), quote(member.json())),
                  "check its unit in `unix_times`");
    }
    shaped_[place] = {.kind = Kind::string, .key = member.key, .text = texts_.emplace_back(format_instant(*time))};
  }
  return {};
}

Result<void> ResponseRecords::take_record(const JsonValue& record, size_t bytes) {
  ++count_;
  if (endpoint_.paging.counts()) content_ = digest(content_ + record.json());
  if (record.kind != Kind::object) return fail("it is not an object", "set `records` to the path of a list of objects");
  if (endpoint_.flattened.empty() && endpoint_.unix_times.empty()) return on_record_(record, tape_.was_mended(), bytes);
  shaped_.assign(1, record);
  texts_.clear();
  for (const JsonValue& member : record) {
    if ((member.kind != Kind::object && !member.is_null()) || !std::ranges::contains(endpoint_.flattened, member.key)) {
      TG_TRY(add_member(member));
      continue;
    }
    for (const JsonValue& inner : member) {
      const size_t place = shaped_.size();
      TG_TRY(add_member(inner));
      for (const JsonValue& outer : record) {
        if (&outer != &member && is_same_name(outer.key, inner.key))
          shaped_[place].key = texts_.emplace_back(fmt::format("{}_{}", member.key, inner.key));
      }
    }
  }
  shaped_[0].size = static_cast<uint32_t>(shaped_.size());
  return on_record_(shaped_[0], tape_.was_mended(), bytes);
}

}  // namespace tidegate
