#include "sources/mysql/gtid_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace tidegate::mysql {
namespace {

std::optional<uint64_t> natural(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<GtidSet> GtidSet::parse(std::string_view text) {
  std::string compact(text);
  std::erase_if(compact, [](char c) { return c == '\n' || c == ' ' || c == '[' || c == ']'; });
  GtidSet set;
  for (const std::string_view part : split(compact, ',')) {
    if (!part.empty() && !set.add_text(part)) return std::nullopt;
  }
  return set;
}

bool GtidSet::add_text(std::string_view part) {
  if (!part.contains(':')) {
    const std::vector<std::string_view> fields = split(part, '-');
    if (fields.size() != 3 || !std::ranges::all_of(fields, [](auto field) { return natural(field).has_value(); })) {
      return false;
    }
    Last& last = domains_[std::string(fields[0])];
    if (natural(fields[2]) >= last.number) last = {static_cast<uint32_t>(*natural(fields[1])), *natural(fields[2])};
    return true;
  }
  const std::vector<std::string_view> fields = split(part, ':');
  std::string source = lower(fields[0]);
  for (const std::string_view field : std::span(fields).subspan(1)) {
    if (field.empty()) return false;
    if (field[0] > '9') {
      source = lower(fields[0]) + ":" + lower(field);
      continue;
    }
    const auto first = natural(field.substr(0, field.find('-')));
    const auto last = natural(field.substr(field.find('-') + 1));
    if (!first || last < first) return false;
    insert(ranges_[source], *first, *last);
  }
  return true;
}

std::string GtidSet::text() const {
  Names parts;
  for (const auto& [source, ranges] : ranges_) {
    std::string& part = parts.emplace_back(source);
    for (const auto& [first, last] : ranges) {
      part += first == last ? fmt::format(":{}", first) : fmt::format(":{}-{}", first, last);
    }
  }
  for (const auto& [domain, last] : domains_)
    parts.push_back(fmt::format("{}-{}-{}", domain, last.server, last.number));
  return join(parts, ",");
}

void GtidSet::insert(Ranges& ranges, uint64_t first, uint64_t last) {
  const auto touches = [](uint64_t end, uint64_t start) { return start <= end || start - end == 1; };
  auto range = ranges.upper_bound(first);
  if (range != ranges.begin() && touches(std::prev(range)->second, first)) {
    --range;
  } else {
    range = ranges.emplace_hint(range, first, last);
  }
  range->second = std::max(range->second, last);
  for (auto next = std::next(range); next != ranges.end() && touches(range->second, next->first);) {
    range->second = std::max(range->second, next->second);
    next = ranges.erase(next);
  }
}

void GtidSet::add(const Gtid& gtid) {
  if (gtid.server) {
    domains_[gtid.source] = {*gtid.server, gtid.number};
  } else {
    insert(ranges_[gtid.source], gtid.number, gtid.number);
  }
}

void GtidSet::add(const GtidSet& later) {
  for (const auto& [source, ranges] : later.ranges_) {
    for (const auto& [first, last] : ranges) insert(ranges_[source], first, last);
  }
  for (const auto& [domain, last] : later.domains_) domains_[domain] = last;
}

bool GtidSet::has(const std::string& source, uint64_t first, uint64_t last) const {
  if (const auto domain = domains_.find(source); domain != domains_.end()) return last <= domain->second.number;
  const auto ranges = ranges_.find(source);
  if (ranges == ranges_.end()) return false;
  const auto after = ranges->second.upper_bound(first);
  return after != ranges->second.begin() && std::prev(after)->second >= last;
}

bool GtidSet::contains(const Gtid& gtid) const { return has(gtid.source, gtid.number, gtid.number); }

bool GtidSet::contains(const GtidSet& other) const {
  for (const auto& [source, ranges] : other.ranges_) {
    if (!std::ranges::all_of(ranges, [&](const auto& range) { return has(source, range.first, range.second); })) {
      return false;
    }
  }
  return std::ranges::all_of(other.domains_, [&](const auto& last) { return has(last.first, 0, last.second.number); });
}

}  // namespace tidegate::mysql
