#pragma once

#include <string>
#include <string_view>

#include "sources/files/file_settings.h"
#include "sources/values/evidence.h"

// Numbers and dates as people and spreadsheets write them.
namespace tidegate {

struct Spelling {
  char point = '.';
  DateOrder order = DateOrder::dmy;
  bool point_is_set = false;  // By the user, and not as one of the ways that are tried.
  bool order_is_set = false;

  bool operator==(const Spelling&) const = default;
};

struct Reading {
  Evidence::Kind kind = Evidence::text;  // Evidence::fraction for any number.
  std::string_view text;                 // As JSON or ISO 8601 has it.
  bool has_short_year = false;
};

// Whether it is a number as JSON has it, with no exponent. A long one that is whole is a code, and not a number.
bool is_plain_number(std::string_view cell);

// N/A, NULL, \N and the like.
bool is_null_word(std::string_view cell);

// The result's text is in `cell` or in `scratch`. See kind_of_iso for `zoned`.
Reading read_cell(std::string_view cell, Spelling spelling, bool zoned, std::string& scratch);

}  // namespace tidegate
