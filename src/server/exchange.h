#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "base/text.h"

// A request and its reply, apart from the library that carries them.
namespace tidegate::web {

inline constexpr size_t most_body_bytes = size_t{64} << 10;

struct Request {
  std::string method;  // HEAD is GET.
  Names path;          // Its parts, decoded.
  std::map<std::string, std::string> parameters;
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string body;
  std::function<bool()> is_abandoned;

  // Empty if there is none.
  std::string header(const std::string& name) const;
  std::string parameter(const std::string& name) const;

  Result<int64_t> number(const std::string& name, int64_t usual, int64_t least, int64_t most) const;
  Result<std::string> choice(const std::string& name, const Names& words) const;  // The first is the default.
};

struct Reply {
  int status = 200;
  std::string type = "application/json";
  std::string body;
  std::map<std::string, std::string> headers;

  static Reply of(const Json& json, int status = 200);
  static Reply refusal(int status, const std::string& message, const std::string& hint);

  // ErrorKind::config is 400, not_found 404, conflict 429, and unavailable and interrupted are 503.
  static Reply failure(const Error& error);
};

// A request's body: a JSON object, or nothing. A misspelt member is an error, since without it more might be run.
class Fields {
 public:
  static Result<Fields> of(const Request& request, const Names& known);

  Result<bool> flag(const std::string& name) const;
  Result<std::string> text(const std::string& name) const;
  Result<Names> texts(const std::string& name) const;
  Result<int64_t> number(const std::string& name, int64_t usual, int64_t most) const;

 private:
  Json members_ = Json::object();
};

}  // namespace tidegate::web
