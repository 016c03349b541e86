#include "sources/singer/state_text.h"

#include <algorithm>

#include "sources/values/json_tape.h"

namespace tidegate {
namespace {

using Members = std::vector<std::pair<std::string, std::string>>;

Members members_of(const std::string& object) {
  JsonTape tape;
  const Result<const JsonValue*> value = tape.parse(object);
  Members members;
  if (!value || (*value)->kind != JsonValue::Kind::object) return members;
  for (const JsonValue& member : **value) members.emplace_back(member.key, member.json());
  return members;
}

std::string object_of(const Members& members) {
  Names parts;
  for (const auto& [key, value] : members) parts.push_back(compact_json(key) + ":" + value);
  return "{" + join(parts, ",") + "}";
}

std::string member(const Members& members, std::string_view key) {
  const auto found = std::ranges::find(members, key, &Members::value_type::first);
  return found == members.end() ? "" : found->second;
}

// Whether a key within `value` names a stream, other than one of the members of `bookmarks`.
bool mentions(const JsonValue& value, const std::set<std::string>& streams, const JsonValue& bookmarks) {
  for (const JsonValue& member : value) {
    const bool is_in_place = &value == &bookmarks || &member == &bookmarks;
    if ((!is_in_place && streams.contains(std::string(member.key))) || mentions(member, streams, bookmarks))
      return true;
  }
  return false;
}

}  // namespace

bool can_split(const std::string& state, const std::set<std::string>& streams) {
  JsonTape tape;
  const Result<const JsonValue*> value = tape.parse(state);
  const JsonValue* bookmarks = value ? (*value)->find("bookmarks") : nullptr;
  if (bookmarks == nullptr || bookmarks->kind != JsonValue::Kind::object) return false;
  bool is_by_stream = bookmarks->size == 1;
  for (const JsonValue& bookmark : *bookmarks)
    is_by_stream = is_by_stream || streams.contains(std::string(bookmark.key));
  return is_by_stream && !mentions(**value, streams, *bookmarks);
}

std::string with_bookmarks_of(const std::string& state, const std::string& other, const Names& streams) {
  const auto is_meant = [&](const auto& entry) { return std::ranges::contains(streams, entry.first); };
  Members all = members_of(state);
  Members bookmarks = members_of(member(all, "bookmarks"));
  std::erase_if(bookmarks, is_meant);
  std::ranges::copy_if(members_of(member(members_of(other), "bookmarks")), std::back_inserter(bookmarks), is_meant);
  // Some taps skip the streams that come before the one that they were at.
  std::erase_if(all,
                [](const auto& entry) { return entry.first == "bookmarks" || entry.first == "currently_syncing"; });
  all.emplace_back("bookmarks", object_of(bookmarks));
  return object_of(all);
}

Json bookmark_in(const std::string& state, const Names& streams) {
  const Members bookmarks = members_of(member(members_of(state), "bookmarks"));
  for (const std::string& stream : streams) {
    if (const std::string found = member(bookmarks, stream); !found.empty()) return parse_json(found).value_or(Json());
  }
  return {};
}

Result<std::string> state_in_file(std::string_view text) {
  JsonTape tape;
  // What a target prints is one state after another.
  const std::string_view last_line = trim(text).substr(trim(text).rfind('\n') + 1);
  Result<const JsonValue*> parsed = tape.parse(text);
  if (!parsed && last_line.starts_with('{')) parsed = tape.parse(last_line);
  if (!parsed) return fail(ErrorKind::config, "it " + parsed.error().message);
  const JsonValue* state = *parsed;
  const JsonValue* type = state->find("type");
  if (type != nullptr && lower(type->text) == "state" && state->find("value") != nullptr) state = state->find("value");
  // Meltano's "partial" is from runs that failed. Leaving it out only makes us read more.
  if (state->find("completed") != nullptr && state->find("partial") != nullptr) state = state->find("completed");
  if (const JsonValue* inner = state->find("singer_state")) state = inner;
  if (state->kind != JsonValue::Kind::object || state->size == 1) return fail(ErrorKind::config, "it holds no state");
  return state->json();
}

}  // namespace tidegate
