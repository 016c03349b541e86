#pragma once

#include <deque>
#include <functional>

#include "base/http.h"
#include "sources/http/api_settings.h"
#include "sources/values/json_tape.h"

namespace tidegate {

// Null if there is no such value. JSON's null is one.
const JsonValue* value_at(const JsonValue& root, const Endpoint::Path& path);

// The records in the body of one response, as a table's keys shape them. JSON Lines are passed on as they come. A body
// that looks cut off is ErrorKind::unavailable.
class ResponseRecords {
 public:
  // `bytes` is about the record's share of the body.
  using OnRecord = std::function<Result<void>(const JsonValue& record, bool was_mended, size_t bytes)>;

  // Both must outlive it.
  ResponseRecords(const Endpoint& endpoint, const OnRecord& on_record) : endpoint_(endpoint), on_record_(on_record) {}

  Result<void> take(const HttpResponse& response, std::string_view piece);
  Result<void> finish(const HttpResponse& response);

  // These only after `finish`. The whole body, unless that was lines or empty.
  const JsonValue* document() const { return document_; }
  int64_t count() const { return count_; }
  const std::string& content() const { return content_; }  // A digest of the records, if its pages are counted.

 private:
  bool has_lines(const HttpResponse& response) const;
  Result<void> take_lines();
  Result<void> take_line(std::string_view line);
  Result<void> take_document();
  Result<void> take_record(const JsonValue& record, size_t bytes);
  Result<void> add_member(const JsonValue& member);

  const Endpoint& endpoint_;
  const OnRecord& on_record_;
  std::string text_;
  size_t searched_ = 0;
  int64_t lines_ = 0;
  std::optional<Error> bad_line_;  // It was cut off if it is the last, and is wrong if it is not.
  JsonTape tape_;
  const JsonValue* document_ = nullptr;
  int64_t count_ = 0;
  std::string content_;
  std::vector<JsonValue> shaped_;
  std::deque<std::string> texts_;  // What that has, and the response has not.
};

}  // namespace tidegate
