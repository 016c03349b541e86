#include "sources/files/csv_rows.h"

#include <experimental/simd>

#include <algorithm>

namespace tidegate {
namespace {

constexpr size_t none = std::string_view::npos;
constexpr size_t most_cells = 1'000'000;

bool ends_line(char c) { return c == '\n' || c == '\r'; }

// The next quote or escape. Nothing beyond it is looked at.
size_t find_mark(const CsvSyntax& syntax, std::string_view text, size_t from) {
  if (!syntax.escape) return text.find(*syntax.quote, from);
  return text.find_first_of(std::string{*syntax.quote, *syntax.escape}, from);
}

size_t closing_quote(const CsvSyntax& syntax, std::string_view text, size_t open) {
  for (size_t at = open + 1; (at = find_mark(syntax, text, at)) != none; at += 2) {
    if (text[at] == syntax.quote && (at + 1 == text.size() || text[at + 1] != syntax.quote)) return at;
  }
  return none;
}

}  // namespace

size_t CsvSyntax::whole_rows(std::string_view text) const {
  std::string_view last_bare;  // The last stretch outside quotes that has a line end.
  for (size_t at = 0; at < text.size();) {
    size_t open = quote ? text.find(*quote, at) : none;
    const std::string_view bare = text.substr(at, open - at);
    if (bare.contains('\n') || bare.contains('\r')) last_bare = bare;
    if (open == none) break;
    size_t before = open;
    while (spaced && before > 0 && text[before - 1] == ' ') --before;
    if (before == 0 || text[before - 1] == delimiter || ends_line(text[before - 1]))
      open = closing_quote(*this, text, open);
    at = open == none ? none : open + 1;
  }
  return last_bare.empty() ? 0 : last_bare.data() - text.data() + last_bare.find_last_of("\r\n") + 1;
}

CsvRows::CsvRows(const CsvSyntax& syntax, Block& block, size_t skipped)
    : syntax_(syntax),
      start_(block.bytes.data()),
      end_(start_ + block.text().size()),
      at_(start_ + skipped),
      row_(at_),
      block_offset_(block.offset) {}

// Sixteen bytes at a time. The block's padding ends the search.
inline char* CsvRows::end_of_field(char* from) const {
  using Bytes = std::experimental::simd<char, std::experimental::simd_abi::deduce_t<char, 16>>;
  for (;; from += Bytes::size()) {
    const Bytes bytes(from, std::experimental::element_aligned);
    const auto found = bytes == syntax_.delimiter || bytes == '\n' || bytes == '\r';
    if (any_of(found)) return from + find_first_set(found);
  }
}

bool CsvRows::take_quoted() {
  const std::string_view rest(at_, end_);
  const size_t close = closing_quote(syntax_, rest, 0);
  if (close == none) {
    problem_ = {.message = "a quote is never closed",
                .hint = "the file may be cut short; if quotes mean nothing in it, set `quote: none`"};
    return false;
  }
  char* const text = at_ + 1;
  char* out = at_ + find_mark(syntax_, rest, 1);
  at_ += close;
  for (const char* in = out; in < at_; ++in) {
    // Other escapes, such as \n, differ from writer to writer, and so stay as they are.
    const bool is_mark = *in == syntax_.quote || *in == syntax_.escape;
    if (is_mark && (in[1] == syntax_.quote || in[1] == syntax_.escape)) ++in;
    *out++ = *in;
  }
  cells_.push_back({{text, out}, true});
  for (++at_; *at_ == ' ' && syntax_.delimiter != ' ';) ++at_;
  if (*at_ == syntax_.delimiter || ends_line(*at_)) return true;
  problem_ = {
      .message = "a field goes on after its closing quote",
      .hint = R"(if quotes within fields are written \", set `escape: '\'`; if they mean nothing, `quote: none`)"};
  return false;
}

bool CsvRows::next() {
  while (at_ < end_) {
    row_ = at_;
    cells_.clear();
    do {
      while (syntax_.spaced && *at_ == ' ') ++at_;
      if (*at_ != syntax_.quote) {
        char* const end = end_of_field(at_);
        cells_.push_back({{std::exchange(at_, end), end}});
      } else if (!take_quoted()) {
        return false;
      }
      if (cells_.size() > most_cells) {
        problem_ = {.message = "this row has over a million fields", .hint = "check `delimiter`"};
        return false;
      }
    } while (*at_++ == syntax_.delimiter);
    // DOS ends a file with Ctrl-Z. And a lone "" is how a row of one empty field is told from an empty line.
    const auto is_blank = [](const Cell& cell) {
      return std::ranges::all_of(cell.text, [](char c) { return c == ' ' || c == '\t' || c == '\x1A'; });
    };
    if (!std::ranges::all_of(cells_, is_blank) || (cells_.size() == 1 && cells_[0].quoted)) return true;
  }
  return false;
}

}  // namespace tidegate
