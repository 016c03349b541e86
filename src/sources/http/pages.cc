#include "sources/http/pages.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "sources/http/headers.h"

namespace tidegate {
namespace {

using Kind = Endpoint::Paging::Kind;

constexpr size_t most_pages = 1'000'000;

// In place of any that `url` has under that name.
std::string with_param(const std::string& url, const std::string& name, const std::string& value) {
  const size_t mark = std::min(url.find('?'), url.size());
  Names pairs;
  for (const std::string_view pair : split(std::string_view(url).substr(std::min(mark + 1, url.size())), '&')) {
    if (!pair.empty() && !pair.starts_with(url_encode(name) + "=")) pairs.emplace_back(pair);
  }
  pairs.push_back(url_encode(name) + "=" + url_encode(value));
  return url.substr(0, mark) + "?" + join(pairs, "&");
}

class PageReader {
 public:
  PageReader(ApiClient& client, const Endpoint& endpoint, const PageListener& listener)
      : client_(client), endpoint_(endpoint), paging_(endpoint.paging), listener_(listener), number_(paging_.first) {}

  Result<void> read(const Endpoint::Request& request) {
    const std::string& base = client_.settings().url;
    first_url_ = base.substr(0, base.find_last_not_of('/') + 1) + request.target;
    for (std::string url = paging_.counts() ? numbered() : first_url_; !url.empty();) {
      const std::string page = seen_.empty() ? "" : fmt::format(", page {}", thousands(std::ssize(seen_) + 1));
      url = TG_TRY(within(printable(endpoint_.shown).append(page), read_page(url, request.secrets)));
    }
    return {};
  }

 private:
  std::string numbered() const { return with_param(first_url_, paging_.param, std::to_string(number_)); }

  // Gives the next page's URL, or "".
  Result<std::string> read_page(const std::string& url, const Names& secrets) {
    seen_.insert(digest(url));
    std::optional<ResponseRecords> records;
    std::string links;
    const std::string reached = TG_TRY(client_.get(
        url,
        {.begin = [&]() -> Result<void> {
           if (records) TG_TRY(listener_.on_retry());
           records.emplace(endpoint_, listener_.on_record);
           return {};
         },
         .take = [&](const HttpResponse& response, std::string_view piece) { return records->take(response, piece); },
         .end =
             [&](const HttpResponse& response) {
               links = header_of(response, "link");
               return records->finish(response);
             },
         .on_wait = listener_.on_wait,
         .secrets = secrets}));
    std::string next = TG_TRY(next_page(*records, reached, next_link(links)));
    TG_TRY(listener_.on_page());
    if (next == url || next == reached) {
      listener_.on_warning("a page named itself as the next, and was taken to be the last");
      return "";
    }
    if (seen_.contains(digest(next))) return fail("its pages go round in a circle", "check `pagination`");
    if (seen_.size() == most_pages)
      return fail("it has more than 1,000,000 pages", "ask for larger ones, or a shorter `slice`");
    return next;
  }

  Result<const JsonValue*> look_up(const ResponseRecords& records, const Endpoint::Path& path) const {
    const JsonValue* value = records.document() != nullptr ? value_at(*records.document(), path) : nullptr;
    if (value == nullptr || !value->is_nested()) return value;
    return fail(fmt::format("the response has a list or an object at {}", quote(join(path, "."))),
                "write the path of a single value under `pagination`");
  }

  Result<std::string> next_page(const ResponseRecords& records, const std::string& reached, std::string named) {
    if (paging_.kind == Kind::none) {
      if (named.empty()) return "";
      return fail("the response links to a next page", "set `pagination: {type: link}`");
    }
    if (!paging_.more.empty() && records.document() != nullptr) {
      const JsonValue* more = TG_TRY(look_up(records, paging_.more));
      if (more == nullptr || more->kind != JsonValue::Kind::boolean)
        return fail("the response has no true or false at " + quote(join(paging_.more, ".")),
                    "check `pagination.more`");
      if (more->text == "false") return "";
    }
    if (paging_.counts()) return next_by_number(records);
    if (paging_.kind != Kind::link) {
      const JsonValue* value = TG_TRY(look_up(records, paging_.next));
      if (value == nullptr && seen_.size() == 1 && records.count() > 0) {
        listener_.on_warning(
            fmt::format("the response has no {}, so it was taken to be the only page", quote(join(paging_.next, "."))));
      }
      named = value == nullptr || value->is_null() || value->kind == JsonValue::Kind::boolean ? "" : value->text;
    }
    if (named.empty() && !paging_.more.empty() && records.document() != nullptr)
      return fail("the response says that there is more, but names no next page", "check `pagination.next`");
    if (named.empty()) return "";
    if (paging_.kind == Kind::cursor) return with_param(first_url_, paging_.param, named);
    if (std::optional<std::string> url = resolve_url(reached, named)) return *std::move(url);
    return fail("the next page is not at an http or https URL", "for a token, use `pagination: {type: cursor}`");
  }

  // A short page need not be the last, since servers have limits of their own.
  Result<std::string> next_by_number(const ResponseRecords& records) {
    // Only a document can have the flag that says there is more.
    if (records.count() == 0 && (paging_.more.empty() || records.document() == nullptr)) return "";
    if (records.count() == 0 && paging_.kind == Kind::offset)
      return fail("the response says that there is more, but has no record to move the offset by",
                  "nothing is lost: run again, or page by cursor");
    if (records.count() > 0 && std::exchange(last_content_, records.content()) == records.content()) {
      return fail(fmt::format("it is the same as the page before, so the API seems to ignore {}", quote(paging_.param)),
                  "check `pagination.param`, or name the flag that ends the pages in `pagination.more`");
    }
    number_ += paging_.kind == Kind::page ? 1 : records.count();
    return numbered();
  }

  ApiClient& client_;
  const Endpoint& endpoint_;
  const Endpoint::Paging& paging_;
  const PageListener& listener_;
  std::string first_url_;
  int64_t number_;
  std::string last_content_;
  std::unordered_set<std::string> seen_;
};

}  // namespace

std::string next_link(std::string_view header) {
  for (size_t start = 0; (start = header.find('<', start)) != std::string_view::npos; ++start) {
    const size_t end = header.find('>', start);
    if (end == std::string_view::npos) break;
    std::string params = lower(header.substr(end + 1, header.find('<', end) - end - 1));
    std::erase_if(params, [](char c) { return c == '"' || c == ','; });
    for (const std::string_view param : split(params, ';')) {
      const size_t equals = param.find('=');
      if (trim(param.substr(0, equals)) == "rel" && std::ranges::contains(split(param.substr(equals + 1), ' '), "next"))
        return std::string(header.substr(start + 1, end - start - 1));
    }
  }
  return "";
}

Result<void> read_pages(ApiClient& client, const Endpoint& endpoint, const Endpoint::Asking& asking,
                        const PageListener& listener) {
  return PageReader(client, endpoint, listener).read(TG_TRY(endpoint.request(asking)));
}

}  // namespace tidegate
