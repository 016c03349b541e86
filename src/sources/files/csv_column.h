#pragma once

#include <array>
#include <optional>

#include "sources/files/spelling.h"

namespace tidegate {

// The two ways in which a file may be spelled, which a setting can make one.
using Spellings = std::array<Spelling, 2>;

Spellings spellings_of(const FileSettings& settings);

// What the cells of a CSV column say of its type and spelling.
class CsvColumn {
 public:
  struct Example {
    int64_t offset = 0;
    std::string text;
    bool is_number = false;
  };

  // `offset` is that of its row.
  void see(std::string_view cell, int64_t offset, const Spellings& spellings, bool zoned);
  void see_null() { common_.see(Evidence::null); }
  void see_text() { common_.see(Evidence::text); }
  void add(const CsvColumn& other);

  Evidence evidence(size_t spelling) const;
  bool fits(size_t spelling) const;  // Whether it reads every cell that the other does.
  bool is_text() const { return common_.has(Evidence::text); }

  // The first cell that the two spellings read differently, and the first with a year of two digits.
  const std::optional<Example>& contested() const { return contested_; }
  const std::optional<Example>& short_year() const { return short_year_; }

 private:
  Evidence common_;
  std::array<Evidence, 2> under_;
  std::optional<Example> contested_;
  std::optional<Example> short_year_;
  std::array<std::string, 2> scratch_;
};

}  // namespace tidegate
