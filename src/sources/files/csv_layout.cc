#include "sources/files/csv_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/encoding.h"
#include "sources/files/spelling.h"

namespace tidegate {
namespace {

using namespace std::string_view_literals;

constexpr size_t sample_rows = 100;
constexpr size_t most_title_rows = 30;

struct Row {
  Names cells;
  int64_t offset = 0;
  int64_t end = 0;
  bool starts_quoted = false;

  std::string_view at(size_t column) const { return column < cells.size() ? trim(cells[column]) : ""; }
  size_t filled() const {
    return std::ranges::count_if(cells, [](const std::string& cell) { return !trim(cell).empty(); });
  }
  size_t reach() const {
    size_t count = cells.size();
    while (count > 0 && at(count - 1).empty()) --count;
    return count;
  }
};

Row row_of(CsvRows& rows) {
  Row row{.offset = rows.offset(), .end = rows.end_offset(), .starts_quoted = rows.cells()[0].quoted};
  for (const Cell& cell : rows.cells()) row.cells.emplace_back(cell.text);
  return row;
}

// The first rows, as one syntax splits them.
struct Sample {
  CsvSyntax syntax;
  std::vector<Row> rows;
  std::optional<std::pair<int64_t, Error>> problem;
  size_t width = 1;  // The commonest, but for 1.
  size_t score = 0;  // How many rows have it.

  Sample(const CsvSyntax& tried, Block block, size_t from) : syntax(tried) {
    CsvRows reader(syntax, block, from);
    while (rows.size() < sample_rows && reader.next()) rows.push_back(row_of(reader));
    if (reader.problem() && (block.is_last || rows.empty())) problem = {reader.offset(), *reader.problem()};
    if (!block.is_last && !rows.empty() && rows.back().end >= std::ssize(block.text())) rows.pop_back();
    std::map<size_t, size_t> counts;
    for (const Row& row : rows) ++counts[row.cells.size()];
    for (const Row& row : rows) {
      if (row.cells.size() > 1 && counts[row.cells.size()] > score) score = counts[width = row.cells.size()];
    }
  }

  // Whether the delimiter is more than something that a few values of a single column hold.
  bool is_table() const {
    const auto first = std::ranges::find(rows, width, [](const Row& row) { return row.cells.size(); });
    return width > 1 && std::cmp_less_equal(first - rows.begin(), most_title_rows) &&
           (first == rows.begin() || std::cmp_greater_equal(score * 2, rows.end() - first));
  }
};

// A number, a date or a boolean, however spelled.
bool is_value(std::string_view cell) {
  std::string scratch;
  return std::ranges::any_of(std::array{Spelling{}, Spelling{',', DateOrder::mdy}}, [&](Spelling spelling) {
    return (read_cell(cell, spelling, false, scratch).kind & (Evidence::values & ~Evidence::text)) != 0;
  });
}

bool holds_values(std::span<const Row> rows, size_t column) {
  const auto values = std::ranges::count_if(rows, [&](const Row& row) { return is_value(row.at(column)); });
  const auto filled = std::ranges::count_if(
      rows, [&](const Row& row) { return !row.at(column).empty() && !is_null_word(row.at(column)); });
  return values > 0 && values + 1 >= filled;  // One may be a footer's.
}

size_t after_line(std::string_view text, size_t from) {
  const size_t end = text.find_first_of("\r\n", from);
  return end == std::string_view::npos ? text.size() : end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
}

// A row that ends in CRLF is taken to end at its CR.
bool are_apart(std::string_view text, const Row& above, const Row& below) {
  return after_line(text, above.end - 1) < static_cast<size_t>(below.offset);
}

// Whether a space follows a delimiter, outside quotes.
bool is_spaced(std::string_view row, const CsvSyntax& syntax) {
  bool quoted = false;
  for (size_t i = 0; i + 1 < row.size(); ++i) {
    if (row[i] == syntax.quote) quoted = !quoted;
    if (!quoted && row[i] == syntax.delimiter && row[i + 1] == ' ') return true;
  }
  return false;
}

Result<Sample> choose_delimiter(const TextFile& file, CsvSyntax syntax, const Block& start, size_t from) {
  std::vector<Sample> tables;
  for (const char delimiter : "\t,;|"sv) {
    syntax.delimiter = delimiter;
    if (!start.text().contains(delimiter)) continue;
    if (Sample sample(syntax, start, from); sample.is_table()) tables.push_back(std::move(sample));
  }
  syntax.delimiter = ',';
  if (tables.empty()) return Sample(syntax, start, from);
  std::ranges::stable_sort(tables, std::greater(), &Sample::score);
  if (tables.size() == 1 || tables[0].score > tables[1].score || tables[0].syntax.delimiter == '\t') return tables[0];
  return file.wrong(static_cast<int64_t>(from),
                    fmt::format("its fields could be split at `{}` or at `{}`", tables[0].syntax.delimiter,
                                tables[1].syntax.delimiter),
                    "set `delimiter`");
}

// The first row that has most of its fields filled, up to the last that any row uses.
size_t header_index(const Sample& sample) {
  size_t reach = 0;
  for (const Row& row : sample.rows) reach = std::max(reach, row.cells.size() == sample.width ? row.reach() : 0);
  for (size_t i = 0; sample.is_table() && i < sample.rows.size(); ++i) {
    const Row& row = sample.rows[i];
    if (row.reach() >= reach && row.filled() * 2 >= reach) return i;
    // A header may leave columns unnamed, but a title has only a field or two.
    if (row.filled() > 2 && row.cells.size() >= sample.width) return i;
  }
  return 0;
}

Result<void> check_header(const TextFile& file, const FileSettings& settings, const Names& known, std::string_view text,
                          std::span<const Row> rows, size_t index) {
  const Row& header = rows[index];
  const std::span below = rows.subspan(index + 1);
  const auto columns = std::views::iota(size_t{0}, header.cells.size());
  const auto is_known = [&](size_t i) { return std::ranges::contains(known, lower(header.at(i)), lower); };
  const auto looks_like_data = [&](size_t i) {
    return is_value(header.at(i)) && !is_known(i) && (below.empty() || holds_values(below, i));
  };
  if (!settings.header && std::ranges::any_of(columns, looks_like_data)) {
    return file.wrong(header.offset, "this line should name the columns, but it holds numbers or dates",
                      index > 0 ? "set `skip_rows` to the number of lines above the header, or check `delimiter`"
                                : "name the columns with `header: [id, name]`, or set `header: true` if this line "
                                  "does; `skip_rows` leaves out lines above a header");
  }
  if (!settings.header && !known.empty() && std::ranges::none_of(columns, is_known)) {
    return file.wrong(header.offset, "this line should name the columns, but it names none that the table has",
                      "check `path`, `delimiter` and `skip_rows`; or set `header: true` to add these columns");
  }
  const auto is_typed = [&](size_t i) { return holds_values(below, i); };
  if (index > 0) {
    const bool is_apart = are_apart(text, rows[index - 1], header) || rows[index - 1].at(0).starts_with('#');
    if (!is_apart && !std::ranges::any_of(columns, is_typed) && !std::ranges::all_of(columns, is_known)) {
      return file.wrong(header.offset, "the header could be this line or one above it",
                        "set `skip_rows` to the number of lines above the header, and check `delimiter`");
    }
  }
  if (settings.header_rows || below.size() < 2) return {};
  const auto typed = [&](size_t i) { return holds_values(below.subspan(1), i); };
  const auto is_word = [&](size_t i) {
    const std::string_view cell = below[0].at(i);
    return typed(i) && !cell.empty() && !is_null_word(cell) && !is_value(cell) && !std::isdigit(cell[0] & 0xFF);
  };
  const auto is_data = [&](size_t i) { return typed(i) && is_value(below[0].at(i)); };
  const auto words = std::ranges::count_if(columns, is_word);
  const bool stands_alone =
      !settings.skip_rows && are_apart(text, header, below[0]) && !are_apart(text, below[0], below[1]);
  const auto is_number_or_date = [&](size_t i) { return is_value(header.at(i)); };
  if (stands_alone && std::ranges::none_of(columns, is_data) &&
      (words > 0 || std::ranges::any_of(columns, is_number_or_date))) {
    return file.wrong(header.offset, "this line could be the header, or a title above it",
                      "set `skip_rows` to the number of lines above the header");
  }
  // A lone word above a column of numbers may just as well be one of its values.
  const bool is_sparse = below[0].filled() < header.filled();
  if (words < (is_sparse ? 1 : 2) || std::ranges::any_of(columns, is_data) || below[0].cells == header.cells) return {};
  return file.wrong(below[0].offset,
                    "this line has words where the others have values, like a second line of the header",
                    "set `header_rows: 2` to leave it out, or `header_rows: 1` if it is a row");
}

bool looks_like_footer(const Row& row, size_t width) {
  const auto first = std::ranges::find_if(row.cells, [](const std::string& cell) { return !trim(cell).empty(); });
  if (first == row.cells.end() || width < 2) return false;
  std::string word = lower(trim(*first));
  if (word.ends_with(':')) word.pop_back();
  constexpr std::array totals{"total"sv, "totals"sv, "grand total"sv, "sum"sv,
                              "summe"sv, "gesamt"sv, "totaal"sv,      "totale"sv};
  return std::ranges::contains(totals, word) ||
         (width > 2 && row.reach() == 1 && word.contains(' ') && !is_value(word));
}

}  // namespace

Result<CsvLayout> CsvLayout::find(const TextFile& file, const FileSettings& settings, const Names& known) {
  for (size_t bytes = size_t{64} << 10;; bytes = std::min(bytes * 8, longest_record + 1)) {
    const Block start = TG_TRY(file.start(bytes));
    const std::string_view text = start.text();
    size_t from = text.starts_with(utf8_mark) ? utf8_mark.size() : 0;
    for (int64_t i = 0; i < settings.skip_rows.value_or(0) && from < text.size(); ++i) from = after_line(text, from);
    std::optional<char> delimiter = settings.delimiter;
    // How Excel is told the delimiter.
    std::string line = lower(text.substr(from, std::min<size_t>(after_line(text, from) - from, 16)));
    std::erase_if(line, [](char c) { return "\"\r\n"sv.contains(c); });
    if (line.starts_with("sep=") && line.size() == 5) {
      delimiter = line[4];
      from = after_line(text, from);
    }
    CsvSyntax syntax{delimiter.value_or(','), settings.quote, settings.escape, true};
    syntax.spaced = syntax.delimiter != ' ';
    const Sample sample = delimiter ? Sample(syntax, start, from) : TG_TRY(choose_delimiter(file, syntax, start, from));
    const size_t least_rows = bytes > longest_record ? 1 : 3;
    if (!start.is_last && sample.rows.size() < least_rows) {
      if (bytes <= longest_record) continue;
      return file.wrong(0, "the record that starts here is longer than 64 MiB", "look for a quote that is not closed");
    }
    if (sample.rows.empty() && sample.problem) return file.blame(sample.problem->first, sample.problem->second);

    CsvLayout layout{.syntax = sample.syntax, .body = static_cast<int64_t>(from)};
    if (sample.rows.empty()) return layout;
    const bool has_header = settings.header.value_or(true);
    const size_t index = has_header && !settings.skip_rows ? header_index(sample) : 0;
    const Row& first = sample.rows[index];
    const std::string_view written = text.substr(first.offset, first.end - first.offset);
    layout.syntax.spaced = syntax.spaced && has_header && is_spaced(written, sample.syntax);
    if (!has_header) {
      layout.header = settings.names;
      while (settings.names.empty() && layout.header.size() < first.cells.size())
        layout.header.push_back(fmt::format("column_{}", layout.header.size() + 1));
      return layout;
    }
    if (first.cells.size() > Evidence::most_columns)
      return file.wrong(first.offset, "the header has more than 10,000 columns", "check `delimiter`");
    TG_TRY(check_header(file, settings, known, text, sample.rows, index));
    std::set<std::string> seen;
    for (size_t i = 0; i < first.cells.size(); ++i) {
      const std::string& name = layout.header.emplace_back(first.at(i));
      const auto initial = static_cast<unsigned char>(name[0]);
      layout.initials.set(std::tolower(initial)).set(std::toupper(initial));
      if (name.empty() || seen.insert(lower(name)).second) continue;
      return file.wrong(first.offset, "the header names " + quote(name) + " twice",
                        "rename one, or set `skip_rows: 1` and name the columns with `header: [id, name]`");
    }
    layout.header_line = 1 + std::ranges::count(text.substr(0, first.offset), text.contains('\n') ? '\n' : '\r');
    layout.quotes_all = first.starts_quoted;
    layout.title_rows = static_cast<int64_t>(index);
    layout.body = sample.rows[std::min(index + settings.header_rows.value_or(1), sample.rows.size()) - 1].end;
    return layout;
  }
}

Result<int64_t> CsvLayout::find_end(const TextFile& file, const FileSettings& settings, Block last) const {
  const int64_t end = last.offset + std::ssize(last.text());
  const auto skipped = static_cast<size_t>(settings.skip_footer.value_or(0));
  std::vector<int64_t> starts;
  Row bottom;
  CsvRows rows(syntax, last);
  while (rows.next()) {
    starts.push_back(rows.offset());
    if (end - rows.offset() < 4096) bottom = row_of(rows);
  }
  if (rows.problem()) return file.blame(rows.offset(), *rows.problem());
  if (skipped > starts.size() && last.offset > body)
    return file.wrong(last.offset, "its footer is longer than 64 KiB", "lower `skip_footer`");
  if (skipped > 0) return skipped > starts.size() ? last.offset : starts[starts.size() - skipped];
  if (settings.skip_footer || !looks_like_footer(bottom, header.size())) return end;
  return file.wrong(bottom.offset, "this line looks like a total or a note, and not like a row",
                    "set `skip_footer` to the number of such lines to leave them out, or to 0 if it is a row");
}

bool CsvLayout::repeats_header(const std::vector<Cell>& cells) const {
  if (header.size() < 2 || cells.size() != header.size() || trim(cells[1].text) != header[1]) return false;
  // After a byte-order mark, the first field keeps its quotes.
  if (cells[0].text.starts_with(utf8_mark)) return cells[0].text.contains(header[0]);
  return std::ranges::equal(cells, header, {}, [](const Cell& cell) { return trim(cell.text); });
}

bool CsvLayout::is_another_header(const std::vector<Cell>& cells) const {
  const auto may_be_a_name = [&](const Cell& cell) { return !cell.text.empty() && initials[cell.text[0] & 0xFF]; };
  if (header.size() < 2 || !std::ranges::all_of(cells, may_be_a_name)) return false;
  return std::ranges::all_of(header, [&](const std::string& name) {
    return std::ranges::any_of(
        cells, [&](const Cell& cell) { return cell.text.size() == name.size() && lower(cell.text) == lower(name); });
  });
}

}  // namespace tidegate
