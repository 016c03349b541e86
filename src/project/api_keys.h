#pragma once

#include "project/setting.h"
#include "sources/source.h"

// The keys of a pipeline that reads an HTTP API.
namespace tidegate {

// Those of `source`, and of a table, that only an API has.
const Names& api_keys();
const Names& endpoint_keys();

Result<std::shared_ptr<const ApiSettings>> parse_api(const Section& source, const std::string& url);

// `spec` has the table's other settings.
Result<std::shared_ptr<const Endpoint>> parse_endpoint(const Setting& item, const Section& keys, const TableSpec& spec);

}  // namespace tidegate
