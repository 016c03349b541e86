#include "project/length.h"

#include <string>

#include "base/text.h"

namespace tidegate {

std::optional<Micros> length_of(std::string_view text) {
  std::string iso = lower(text);
  // An M before the T is months.
  if (!iso.starts_with('p') || iso.find('m') < iso.find('t')) return parse_duration(text);
  std::erase_if(iso, [](char c) { return c == 'p' || c == 't'; });
  return parse_duration(iso);
}

}  // namespace tidegate
