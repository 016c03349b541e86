#include "sources/files/csv_column.h"

namespace tidegate {
namespace {

void see_reading(const Reading& reading, Evidence& evidence) {
  if (reading.kind == Evidence::fraction) {
    evidence.see_number(reading.text);
  } else {
    evidence.see(reading.kind);
  }
}

bool is_short_whole(std::string_view cell) {
  bool all_digits =
      !cell.empty() && cell.size() <= Evidence::digits_of_a_double && (cell[0] != '0' || cell.size() == 1);
  for (size_t i = 0; all_digits && i < cell.size(); ++i) all_digits = cell[i] >= '0' && cell[i] <= '9';
  return all_digits;
}

void keep_first(std::optional<CsvColumn::Example>& first, const std::optional<CsvColumn::Example>& other) {
  if (other && (!first || other->offset < first->offset)) first = other;
}

}  // namespace

Spellings spellings_of(const FileSettings& settings) {
  const auto unless_set = [&](char point, DateOrder order) {
    return Spelling{settings.decimal.value_or(point), settings.date_order.value_or(order), settings.decimal.has_value(),
                    settings.date_order.has_value()};
  };
  return {unless_set('.', DateOrder::dmy), unless_set(',', DateOrder::mdy)};
}

void CsvColumn::see(std::string_view cell, int64_t offset, const Spellings& spellings, bool zoned) {
  // Most cells are read alike by both spellings, or decide between them at a glance.
  if (is_short_whole(cell)) {
    common_.see_whole(static_cast<int>(cell.size()));
    return;
  }
  if (cell == "true" || cell == "false") {
    common_.see(Evidence::boolean);
    return;
  }
  if (is_plain_number(cell)) {
    const size_t point = cell.find('.');
    if (point == std::string_view::npos) {
      common_.see_number(cell);
      return;
    }
    if (contested_ && spellings[0].point == '.' && under_[1].has(Evidence::text)) {
      under_[0].see_number(cell);
      return;
    }
  }
  const Reading first = read_cell(cell, spellings[0], zoned, scratch_[0]);
  const bool is_iso = first.kind != Evidence::text && first.text.data() != scratch_[0].data();
  const Reading second =
      is_iso || spellings[0] == spellings[1] ? first : read_cell(cell, spellings[1], zoned, scratch_[1]);
  if ((first.has_short_year || second.has_short_year) && !short_year_) short_year_ = {offset, std::string(cell)};
  if (is_iso || (first.kind == second.kind && first.text == second.text)) {
    see_reading(first, common_);
    return;
  }
  see_reading(first, under_[0]);
  see_reading(second, under_[1]);
  const bool is_number = first.kind == Evidence::fraction || second.kind == Evidence::fraction;
  if (!contested_) contested_ = {offset, std::string(cell), is_number};
}

void CsvColumn::add(const CsvColumn& other) {
  common_.add(other.common_);
  for (size_t i = 0; i < under_.size(); ++i) under_.at(i).add(other.under_.at(i));
  keep_first(contested_, other.contested_);
  keep_first(short_year_, other.short_year_);
}

Evidence CsvColumn::evidence(size_t spelling) const {
  Evidence all = common_;
  all.add(under_.at(spelling));
  return all;
}

bool CsvColumn::fits(size_t spelling) const { return !under_.at(spelling).has(Evidence::text); }

}  // namespace tidegate
