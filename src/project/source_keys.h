#pragma once

#include "project/setting.h"
#include "sources/source.h"

// A pipeline's `source`.
namespace tidegate {

const Names& source_keys();

// Nothing if that depends on a variable that is not set.
Result<std::optional<Reader>> parse_reader(const Section& keys);

Result<SourceSpec> parse_source(const Setting& setting, const Section& keys, Reader reader, const std::string& folder);

// `config` is a mapping or the path of a JSON file. A built-in reader gets its values, and a tap all of it.
Result<void> parse_config(const Setting& config, Reader reader, SourceSpec& source);

// The keys of `config`, wherever they are written.
Result<Section> config_keys(const Setting& config, const std::string& folder);

}  // namespace tidegate
