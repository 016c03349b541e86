#pragma once

#include "store/store.h"

namespace tidegate {

enum class Cloud { s3, gcs, azure };

// Whose buckets the URIs with this lower-case scheme name.
std::optional<Cloud> cloud_of(std::string_view scheme);

// A store in a cloud's bucket. Requests that fail in passing are made again.
Result<std::shared_ptr<Store>> open_bucket_store(std::string_view uri, Access access);

// How many requests it has made so far, each attempt counted. Nothing for a folder.
std::optional<int64_t> requests_made(const Store& store);

}  // namespace tidegate
