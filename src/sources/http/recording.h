#pragma once

#include "sources/http/pages.h"
#include "store/handover.h"

namespace tidegate {

// What read_pages has told its listener, kept so that another process can hear it without asking the API again.
struct Recording {
  Names pieces;

  // These fail if the handover does. The inner failure is that of the API, or of the listener.
  static Result<Result<Recording>> make(ApiClient& client, const Endpoint& endpoint, const Handover& handover);
  Result<Result<void>> play(const Handover& handover, const Endpoint& endpoint, const PageListener& listener) const;
};

}  // namespace tidegate
