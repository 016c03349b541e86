#pragma once

#include <set>
#include <string>

#include "base/json.h"
#include "base/text.h"

// A tap's STATE is kept as text, so that each digit goes back as it came. It is opaque, but most taps file each
// stream's place under "bookmarks". An empty text is no state.
namespace tidegate {

// Whether the place of each of the tap's `streams` is its own bookmark, and nowhere else.
bool can_split(const std::string& state, const std::set<std::string>& streams);

// `state` with the bookmarks that `other` has for `streams`, and no others for them.
std::string with_bookmarks_of(const std::string& state, const std::string& other, const Names& streams);

// The bookmark of the first of `streams` that has one, or null.
Json bookmark_in(const std::string& state, const Names& streams);

// The state in a file of another tool: the state itself, a STATE message, or what Meltano keeps.
Result<std::string> state_in_file(std::string_view text);

}  // namespace tidegate
