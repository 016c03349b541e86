#pragma once

#include <string>
#include <string_view>

#include "sources/row_query.h"

namespace tidegate::postgres {

// What a column's text needs beside its type, to give the value that binary COPY gives.
struct TextForm {
  char delimiter = ',';      // Between the elements of an array.
  bool adds_mask = false;    // An array of inet is copied by a cast that writes "/32" out.
  bool checks_utf8 = false;  // As in CopyDecoder.
};

// Appends the value that Postgres writes as `text`, with DateStyle ISO and hexadecimal bytes. The log sends values
// so, because its binary forms are of no use for the types that we keep as text, and it cannot mix the two.
Misfit append_text(const Output& output, const TextForm& form, ColumnBuilder& column, std::string_view text);

}  // namespace tidegate::postgres
