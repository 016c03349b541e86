#pragma once

#include "sources/http/api_client.h"
#include "sync/table_steps.h"

namespace tidegate {

// One table's part of a run, if its rows come from an API. Each slice is committed once all of its pages have come,
// and a replacement once all slices have. A failure is in the record.
TableReport load_endpoint(const RunContext& context, ApiClient& client, const PipelineTable& spec);

// The position of such a table's `bookmark`, with its cursor at `value`.
Result<Json> api_position_at(const Bookmark& bookmark, const std::string& value);

}  // namespace tidegate
