#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/session.h"

namespace tidegate {

// What the tables of one API share. Any of it may be a secret.
struct ApiSettings {
  struct OAuth2 {
    std::string token_url, client_id, client_secret;
    std::map<std::string, std::string> params;  // Such as the scope.
    bool sends_in_body = false;                 // Else as basic authentication.
  };

  struct Limit {
    int64_t requests = 0;
    Micros period = 0;
  };

  std::string url;
  Names headers;  // "Name: value", credentials among them. They go to the origin of `url` alone.
  std::optional<OAuth2> oauth2;
  std::vector<Limit> limits;
  Micros timeout = 5 * one_minute;  // Of silence.
  Names secrets;                    // To be blotted out of what a server says.
};

// How one table is asked for.
struct Endpoint {
  // The members that lead to a value of a response. In a list, -1 is the last item.
  using Path = Names;

  struct Paging {
    enum class Kind { none, page, offset, cursor, next_url, link };

    Kind kind = Kind::none;
    std::string param;
    int64_t first = 0;  // Page or offset.
    Path next;          // The cursor or URL.
    Path more;          // Unless empty, a flag that is false on the last page.

    bool counts() const { return kind == Kind::page || kind == Kind::offset; }
  };

  // What a request depends on, beside its page.
  struct Asking {
    std::optional<std::string> bookmark;
    std::optional<Span> span;
    std::optional<Session> session;  // Unless it is the run's.
  };

  struct Request {
    std::string target;  // The path and the query, encoded.
    Names secrets;
  };

  std::function<Result<Request>(const Asking&)> request;
  std::string shown;  // Its path, as it is written.
  std::string zone;
  bool uses_span = false;
  bool uses_session = false;

  std::optional<bool> has_lines;  // JSON Lines. If it is not set, the response's type decides.
  std::optional<Path> records;
  Paging paging;
  Names flattened;
  std::map<std::string, Micros> unix_times;  // By column, the length of its unit.

  std::string start;  // The bookmark of a first load. May be empty.
  Micros slice = 7 * one_day;
};

}  // namespace tidegate
