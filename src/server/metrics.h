#pragma once

#include "server/views.h"

namespace tidegate::web {

// Prometheus's text format. `running` are the names of the assets that are.
std::string metrics_text(const std::vector<Surveyed>& all, const Names& running);

}  // namespace tidegate::web
