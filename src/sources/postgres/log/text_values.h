#pragma once

#include <array>
#include <set>
#include <string>
#include <string_view>

#include "sources/row_query.h"

namespace tidegate::postgres {

// What a column's text needs beside its type, to give the value that binary COPY gives.
struct TextForm {
  using Labels = std::set<std::string, std::less<>>;

  char delimiter = ',';      // Between the elements of an array.
  bool adds_mask = false;    // An array of inet is copied by a cast that writes "/32" out.
  bool checks_utf8 = false;  // As in CopyDecoder.
  Labels labels;             // Unless empty, those of its enum.
};

// The misfit of a value that is not among them.
inline constexpr std::array<char, 1> unknown_label{};

// Appends the value that Postgres writes as `text`, with DateStyle ISO and hexadecimal bytes. The log sends values
// so, because its binary forms are of no use for the types that we keep as text, and it cannot mix the two.
Misfit append_text(const Output& output, const TextForm& form, ColumnBuilder& column, std::string_view text);

}  // namespace tidegate::postgres
