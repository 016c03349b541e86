#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"

// Results go to standard output; progress, warnings and errors to standard error.
namespace tidegate::cli {

enum class Format { table, json, csv };

enum class Colour { red = 31, green = 32, yellow = 33, dim = 2 };

bool stderr_is_terminal();

// `text` in colour if `descriptor` is a terminal and NO_COLOR is not set.
std::string paint(std::string_view text, Colour colour, int descriptor);

// Fails if the output is full or closed, so that a cut-off result is never taken for a whole one.
Result<void> print(std::string_view text);
Result<void> flush_output();

void print_stderr(std::string_view text);
std::string error_text(const Error& error, std::string_view label = "error");
std::string warning_text(std::string_view message);

// How many cells of a terminal `text` takes.
size_t display_width(std::string_view text);

// Rows of cells as lines, each column as wide as its widest cell. Control characters are escaped.
std::string align(const std::vector<Names>& rows, std::string_view indent = "");

}  // namespace tidegate::cli
