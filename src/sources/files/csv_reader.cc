#include "sources/files/csv_reader.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/time.h"
#include "sources/files/csv_column.h"
#include "sources/files/csv_layout.h"
#include "sources/files/text_reader.h"

namespace tidegate {
namespace {

// ="007" is how exports keep a spreadsheet from taking a code for a number.
inline bool unwrap(std::string_view& text) {
  if (text[0] != '=' || text.size() < 3 || text[1] != '"' || text.find('"', 2) != text.size() - 1) return false;
  text = text.substr(2, text.size() - 3);
  return true;
}

class CsvReader final : public TextReader {
 public:
  CsvReader(FileBytes file, const TableSpec& spec)
      : TextReader(std::move(file), spec), spellings_(spellings_of(spec.files)), zoned_(!spec.timezone.empty()) {}

 private:
  // One of the survey's columns.
  struct Column {
    size_t place = 0;  // In a row.
    Spelling spelling;
  };

  const FileSettings& settings() const { return spec().files; }

  size_t whole_records(std::string_view text) const override { return layout_.syntax.whole_rows(text); }

  bool is_null(const Cell& cell) const {
    if (cell.text.empty()) return !cell.quoted || layout_.quotes_all;
    return settings().null_values && std::ranges::contains(*settings().null_values, cell.text);
  }

  // Each row has as many cells as the header. Counts the lines that repeat that.
  template <typename Visit>
  Result<int64_t> for_each_row(Block& block, int64_t end, const Visit& visit) const {
    CsvRows rows(layout_.syntax, block);
    int64_t headers = 0;
    const size_t width = layout_.header.size();
    while (rows.next() && rows.offset() < end) {
      std::vector<Cell>& cells = rows.cells();
      if (cells.size() != width) {
        const auto is_empty = [](const Cell& cell) { return trim(cell.text).empty(); };
        const bool is_short = cells.size() < width;
        if (is_short ? !settings().pad_rows && cells.size() < named_
                     : !std::ranges::all_of(std::span(cells).subspan(width), is_empty)) {
          return file().wrong(
              rows.offset(),
              fmt::format("this row has {}, and the header has {}", counted(std::ssize(cells), "field"), width),
              is_short ? "the file may be cut short; else `skip_footer` leaves out lines at its end, and `pad_rows: "
                         "true` makes missing fields NULL"
                       : "a field that holds the delimiter needs quotes; else set `delimiter` or `skip_rows`");
        }
        cells.resize(width);
      }
      if (layout_.repeats_header(cells)) {
        ++headers;
        continue;
      }
      if (layout_.is_another_header(cells)) {
        return file().wrong(rows.offset(), "this line has the header's names, in another order or letter case",
                            "split the file here; if it is a row, set `skip_rows: 1` and `header: [id, name]`");
      }
      if (const Result<void> done = visit(cells, rows.offset()); !done)
        return file().blame(rows.offset(), done.error());
    }
    return rows.problem() ? file().blame(rows.offset(), *rows.problem()) : Result<int64_t>(headers);
  }

  Result<Survey> look(const Names& known, int threads) override {
    layout_ = TG_TRY(CsvLayout::find(file(), settings(), known));
    for (named_ = layout_.header.size(); named_ > 0 && layout_.header[named_ - 1].empty();) --named_;
    std::mutex mutex;
    std::vector<CsvColumn> all(layout_.header.size());
    Survey survey{.header_line = settings().header ? 0 : layout_.header_line};
    int64_t headers = 0;
    TG_TRY(look_at_blocks(layout_.body, threads, [&](Block& block) -> Result<void> {
      const int64_t end = block.is_last ? end_ = TG_TRY(layout_.find_end(file(), settings(), block)) : INT64_MAX;
      std::vector<CsvColumn> seen(all.size());
      int64_t rows = 0;
      const int64_t repeats =
          TG_TRY(for_each_row(block, end, [&](std::vector<Cell>& cells, int64_t offset) -> Result<void> {
            ++rows;
            for (size_t i = 0; i < cells.size(); ++i) see(cells[i], offset, seen[i]);
            return {};
          }));
      const std::scoped_lock lock(mutex);
      survey.rows += rows;
      headers += repeats;
      for (size_t i = 0; i < all.size(); ++i) all[i].add(seen[i]);
      return {};
    }));
    if (layout_.title_rows > 0) {
      survey.warnings.push_back(
          fmt::format("{} above its header {} left out; `skip_rows` says how many lines there are",
                      counted(layout_.title_rows, "line"), layout_.title_rows > 1 ? "were" : "was"));
    }
    if (headers > 0) survey.warnings.emplace_back("lines that repeat its header were left out");
    conclude(all, survey);
    return survey;
  }

  void see(Cell& cell, int64_t offset, CsvColumn& column) const {
    if (is_null(cell)) {
      column.see_null();
    } else if (column.is_text() && spec().columns.empty()) {
      return;  // With no type of the user's, how it is spelled no longer matters.
    } else if (!cell.text.empty() && (unwrap(cell.text) || (settings().null_values && is_null_word(cell.text)))) {
      column.see_text();
    } else {
      column.see(cell.text, offset, spellings_, zoned_);
    }
  }

  // The spelling that the columns agree on which can have only one.
  static std::optional<size_t> spelling_of_others(const std::vector<CsvColumn>& all, bool of_numbers) {
    std::array<bool, 2> needed{};
    for (const CsvColumn& column : all) {
      if (!column.contested() || column.contested()->is_number != of_numbers || column.is_text()) continue;
      if (column.fits(0) != column.fits(1)) needed.at(column.fits(0) ? 0 : 1) = true;
    }
    return needed[0] == needed[1] ? std::nullopt : std::optional<size_t>(needed[0] ? 0 : 1);
  }

  std::optional<size_t> spelling_of(const CsvColumn& column, const std::vector<CsvColumn>& all) const {
    if (!column.contested()) return 0;
    if (column.fits(0) != column.fits(1)) return column.fits(0) ? 0 : 1;
    if (!column.fits(0)) return std::nullopt;
    const CsvColumn::Example& example = *column.contested();
    const std::optional<size_t> agreed = spelling_of_others(all, example.is_number);
    // 1.234 is what programs write. It is in doubt only in the files of those who write decimal commas.
    const bool is_usual = example.is_number && is_plain_number(example.text) && layout_.syntax.delimiter != ';';
    if (!is_usual) return agreed;
    return agreed == 1 ? std::nullopt : std::optional<size_t>(0);
  }

  Error doubt(const std::string& name, const CsvColumn::Example& example) const {
    const std::string as_text = fmt::format("`columns: {{{}: {{type: string}}}}`", compact_json(name));
    return file()
        .wrong(example.offset,
               fmt::format("column {}: {} can be read in more than one way", quote(name), quote(example.text)),
               example.is_number ? R"(set `decimal: "."` or `decimal: ","`, or keep it as text with )" + as_text
                                 : "set `date_order` to dmy, mdy or ymd, or keep it as text with " + as_text)
        .error();
  }

  void conclude(const std::vector<CsvColumn>& all, Survey& survey) {
    columns_.clear();
    for (size_t i = 0; i < all.size(); ++i) {
      const CsvColumn& column = all[i];
      const std::optional<size_t> spelling = spelling_of(column, all);
      Evidence evidence = column.evidence(spelling.value_or(0));
      std::string name = layout_.header[i];
      if (name.empty() && !evidence.has(Evidence::values | Evidence::non_finite)) continue;
      if (name.empty()) {
        for (name = fmt::format("column_{}", i + 1); std::ranges::contains(layout_.header, name, lower);) name += '_';
      }
      if (!spelling) survey.doubts[name] = doubt(name, *column.contested());
      if (column.short_year() && !settings().date_order) survey.doubts[name] = doubt(name, *column.short_year());
      if (spelling && column.contested() && column.contested()->is_number && !column.is_text()) {
        if (spelling == 1) evidence.see(Evidence::decimal_comma);
        if (spelling == 0 && column.fits(1)) survey.guesses[name] = doubt(name, *column.contested());
      }
      if (zoned_) evidence.see(Evidence::in_a_zone);
      // As numbers, the keys 250.1 and 250.10 would be one.
      const bool is_key = std::ranges::contains(spec().primary_key.value_or(Names()), lower(name), lower);
      if (is_key && evidence.has(Evidence::fraction)) evidence.see(Evidence::text);
      survey.columns.field(name) = evidence;
      columns_.push_back({i, spellings_.at(spelling.value_or(0))});
    }
  }

  Misfit append(const Cell& cell, const Column& column, bool may_round, ColumnBuilder& builder,
                std::string& scratch) const {
    std::string_view text = cell.text;
    if (is_null(cell)) {
      builder.append_null();
      return nullptr;
    }
    if (!text.empty()) unwrap(text);
    if (builder.id() == arrow::Type::STRING || builder.id() == arrow::Type::BINARY) {
      builder.append_bytes(text);
      return nullptr;
    }
    if (append_if_usual(builder, text)) return nullptr;
    if (column.spelling.point != '.' || !is_plain_number(text)) {
      const Reading reading = read_cell(text, column.spelling, zoned_, scratch);
      text = reading.text;
      if (text.empty()) builder.append_null();
      if (text.empty()) return nullptr;
      if (reading.kind == Evidence::null_word && !settings().null_values) return builder.append_null_word();
    }
    return append_text(builder, text, may_round, spec().timezone);
  }

  // Spares the commonest spellings a second look.
  bool append_if_usual(ColumnBuilder& builder, std::string_view text) const {
    if (builder.id() == arrow::Type::INT64) {
      int64_t number = 0;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      if (error != std::errc() || end != text.data() + text.size()) return false;
      builder.append(number);
      return true;
    }
    if (builder.id() == arrow::Type::BOOL && (text == "true" || text == "false")) {
      builder.append(text == "true");
      return true;
    }
    if (builder.id() != arrow::Type::TIMESTAMP) return false;
    const auto parsed = parse_timestamp(text);
    if (!parsed || !parsed->exact || (zoned_ && !parsed->has_offset)) return false;
    builder.append(parsed->time);
    return true;
  }

  Result<void> read_block(Block& block, ValueRows& rows) const override {
    std::string scratch;
    std::ignore = TG_TRY(for_each_row(block, end_, [&](const std::vector<Cell>& cells, int64_t) -> Result<void> {
      for (size_t i = 0; i < columns_.size(); ++i) {
        if (rows.builder(i) == nullptr) continue;
        const Cell& cell = cells[columns_[i].place];
        const Destination& to = rows.columns()[i];
        if (const Misfit misfit = append(cell, columns_[i], to.retyped, *rows.builder(i), scratch))
          return refuse_value(to, cell.text, misfit);
      }
      return rows.end_row();
    }));
    return {};
  }

  Spellings spellings_;
  bool zoned_;
  CsvLayout layout_;
  size_t named_ = 0;  // How many cells a row needs: a header may end in a delimiter that its rows lack.
  int64_t end_ = 0;
  std::vector<Column> columns_;
};

}  // namespace

std::unique_ptr<FileReader> open_csv(FileBytes file, const TableSpec& spec) {
  return std::make_unique<CsvReader>(std::move(file), spec);
}

}  // namespace tidegate
