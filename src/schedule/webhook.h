#pragma once

#include "project/timing.h"

namespace tidegate {

// Tells `timing`'s webhook, if it has one, that `name` has failed. No failure holds its URL.
Result<void> call_webhook(const Timing& timing, const std::string& name, const Error& error,
                          std::optional<Micros> session);

}  // namespace tidegate
