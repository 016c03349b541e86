#pragma once

#include "sources/http/api_client.h"
#include "sources/http/response_records.h"

namespace tidegate {

struct PageListener {
  ResponseRecords::OnRecord on_record;
  std::function<Result<void>()> on_page;   // The records so far count.
  std::function<Result<void>()> on_retry;  // Those since the last page do not.
  std::function<void(const std::string&)> on_warning;
  std::function<void(const std::string&)> on_wait;
};

// Every page of one request. It succeeds only once the API has shown that there are no more.
Result<void> read_pages(ApiClient& client, const Endpoint& endpoint, const Endpoint::Asking& asking,
                        const PageListener& listener);

// The target of rel="next" in a Link header. Empty if there is none.
std::string next_link(std::string_view header);

}  // namespace tidegate
