#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/error.h"
#include "sources/values/json_tape.h"

namespace tidegate {

// Passes on each whole line of `text`, with JsonTape::padding readable bytes after it, and leaves the rest in `text`.
// Gives the size of that rest, which is `searched` for the next call. After a failure `text` is of no use.
template <typename OnLine>
Result<size_t> take_padded_lines(std::string& text, size_t searched, const OnLine& on_line) {
  const size_t size = text.size();
  text.append(JsonTape::padding, ' ');
  size_t start = 0;
  for (size_t end = 0; (end = text.find('\n', std::max(start, searched))) != std::string::npos; start = end + 1)
    TG_TRY(on_line(std::string_view(text).substr(start, end - start)));
  text.resize(size);
  return text.erase(0, start).size();
}

}  // namespace tidegate
